"""Devices' messages, read as their source says: `decoder_for(source).decode(topic, payload)`."""

from iobt_edge.formats.devices.messages import Decoded, Ignored, Presence, Reply, Report
from iobt_edge.sources import Liveness

__all__ = ["Decoded", "Ignored", "Liveness", "Presence", "Reply", "Report"]
