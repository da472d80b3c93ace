"""Devices' messages, read as their source says: `decoder_for(source).decode(topic, payload)`."""

from iobt_edge.formats.devices import presets
from iobt_edge.formats.devices.decoder import Decoder
from iobt_edge.formats.devices.field_filter import MISSING
from iobt_edge.formats.devices.gateways import GatewayDecoder
from iobt_edge.formats.devices.homie import HomieDecoder
from iobt_edge.formats.devices.influx import InfluxDecoder
from iobt_edge.formats.devices.mapping import MappingDecoder, own_mapping
from iobt_edge.formats.devices.messages import Decoded, Ignored, Presence, Reply, Report
from iobt_edge.formats.devices.native import NativeDecoder
from iobt_edge.formats.devices.senml import SenmlDecoder
from iobt_edge.protocol import Refusal
from iobt_edge.sources import Liveness, Source

__all__ = [
    "MISSING",
    "Decoded",
    "Decoder",
    "Ignored",
    "Liveness",
    "Presence",
    "Reply",
    "Report",
    "decoder_for",
]


def decoder_for(source: Source) -> Decoder:
    """A new decoder. Raises `Refusal` if its preset needs an extra that is not installed."""
    match source.preset:
        case "native":
            return NativeDecoder(source)
        case "iobt-edge":
            return GatewayDecoder(source)
        case "homie-4":
            return HomieDecoder(source)
        case "senml":
            return SenmlDecoder(source)
        case "telegraf":
            return InfluxDecoder(source)
        case "sparkplug-b":
            return _sparkplug_decoder(source)
        case "zigbee2mqtt":
            return MappingDecoder(source, presets.zigbee2mqtt(source.base_topic))
        case preset:
            return MappingDecoder(source, presets.MAPPINGS.get(preset) or own_mapping(source))


def _sparkplug_decoder(source: Source) -> Decoder:
    try:
        from iobt_edge.formats.devices.sparkplug import SparkplugDecoder
    except ModuleNotFoundError:
        raise Refusal(
            "bad_config",
            "the sparkplug-b preset needs protobuf: in the checkout, pip install '.[sparkplug]'",
        ) from None
    return SparkplugDecoder(source)
