"""Homie 4: `homie/<device>/<node>/<property>`, described by topics whose levels start with $."""

from iobt_edge.formats.devices.decoder import COMMAND, UNKNOWN_TOPIC, Decoder, LruDict
from iobt_edge.formats.devices.messages import Decoded, Ignored
from iobt_edge.formats.payloads import as_text
from iobt_edge.protocol import Refusal, check_name
from iobt_edge.sources import Liveness, Source

_ONLINE_STATES = ("init", "ready", "alert")
_STATES = (*_ONLINE_STATES, "sleeping", "disconnected", "lost")
_NOT_NUMBERS = ("string", "color", "datetime", "duration")  # an enum is a state
_DESCRIPTION = Ignored("describes the device")


class HomieDecoder(Decoder):
    liveness = Liveness.ON_CHANGE

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._prefix = f"{source.base_topic}/" if source.base_topic else ""
        self._text_datatypes = LruDict[tuple[str, str], str]()  # by device and channel

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        if not topic.startswith(self._prefix):
            return [UNKNOWN_TOPIC]
        match topic.removeprefix(self._prefix).split("/"):
            case [device, "$state"]:
                return [self._state(device, as_text(payload))]
            case [device, node, name, "$datatype"]:
                self._describe(device, f"{node}.{name}", as_text(payload))
                return [_DESCRIPTION]
            case levels if any(level.startswith("$") for level in levels):
                return [_DESCRIPTION]
            case [_, _, _, "set"]:
                return [COMMAND]
            case [device, node, name]:
                channel = f"{node}.{name}"
                datatype = self._text_datatypes.get((device, channel))
                exclude = {channel: f"its datatype is {datatype}"} if datatype else None
                report = self._report(device)
                report.separate_channels = True
                return [self._fields.apply(report, {channel: as_text(payload)}, exclude)]
        return [UNKNOWN_TOPIC]

    def _state(self, device: str, state: str) -> Decoded:
        if state not in _STATES:
            raise Refusal("malformed", f"$state must be one of {', '.join(_STATES)}")
        return self._presence(device, state in _ONLINE_STATES, asleep=state == "sleeping")

    def _describe(self, device: str, channel: str, datatype: str) -> None:
        check_name("the sensor", device)
        check_name("the channel", channel)
        if datatype in _NOT_NUMBERS:
            self._text_datatypes[device, channel] = datatype
        else:
            self._text_datatypes.pop((device, channel), None)
