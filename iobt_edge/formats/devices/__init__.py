"""Decoders for devices' messages. Use `decoder_for(source).decode(topic, payload)`."""

from iobt_edge.formats.devices import presets
from iobt_edge.formats.devices.decoder import Decoder
from iobt_edge.formats.devices.gateways import GatewayDecoder
from iobt_edge.formats.devices.home_assistant import HomeAssistantDecoder
from iobt_edge.formats.devices.homie import HomieDecoder
from iobt_edge.formats.devices.influx import InfluxDecoder
from iobt_edge.formats.devices.mapping import MappingDecoder, custom_mapping
from iobt_edge.formats.devices.native import NativeDecoder
from iobt_edge.formats.devices.senml import SenmlDecoder
from iobt_edge.protocol import Refusal
from iobt_edge.sources import Source

_DECODERS: dict[str, type[Decoder]] = {
    "native": NativeDecoder,
    "iobt-edge": GatewayDecoder,
    "home-assistant": HomeAssistantDecoder,
    "homie-4": HomieDecoder,
    "senml": SenmlDecoder,
    "telegraf": InfluxDecoder,
}


def decoder_for(source: Source) -> Decoder:
    """A new decoder. Raises `Refusal` if its preset needs an extra that is not installed."""
    if source.preset == "sparkplug-b":
        try:
            from iobt_edge.formats.devices.sparkplug import SparkplugDecoder
        except ModuleNotFoundError:
            advice = "in the checkout, pip install '.[sparkplug]'"
            message = f"the sparkplug-b preset needs protobuf: {advice}"
            raise Refusal("bad_config", message) from None
        return SparkplugDecoder(source)
    if source.preset in _DECODERS:
        return _DECODERS[source.preset](source)
    if source.preset == "zigbee2mqtt":
        return MappingDecoder(source, presets.zigbee2mqtt(source.base_topic))
    return MappingDecoder(source, presets.MAPPINGS.get(source.preset) or custom_mapping(source))
