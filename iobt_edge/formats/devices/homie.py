"""Homie 4: `homie/<device>/<node>/<property>`, described by topics whose levels start with $."""

from iobt_edge.formats.devices.decoder import COMMAND, UNKNOWN_TOPIC, Decoder, Recent
from iobt_edge.formats.devices.messages import Decoded, Ignored
from iobt_edge.formats.payloads import as_text
from iobt_edge.protocol import Refusal, check_name
from iobt_edge.sources import Liveness, Source

_ONLINE = {
    "init": True,
    "ready": True,
    "alert": True,
    "sleeping": False,
    "disconnected": False,
    "lost": False,
}
_NOT_NUMBERS = ("string", "color", "datetime", "duration")  # an enum may be ON and OFF
_DESCRIPTION = Ignored("describes the device")


class HomieDecoder(Decoder):
    def __init__(self, source: Source) -> None:
        super().__init__(source, Liveness.ON_CHANGE)
        self._prefix = f"{source.base_topic}/" if source.base_topic else ""
        self._unreadable: Recent[tuple[str, str], str] = (
            Recent()
        )  # datatypes, by device and channel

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
                datatype = self._unreadable.get((device, channel))
                spent = {channel: f"its datatype is {datatype}"} if datatype else None
                return [self._sieve.sift(self._report(device), {channel: as_text(payload)}, spent)]
        return [UNKNOWN_TOPIC]

    def _state(self, device: str, state: str) -> Decoded:
        if state not in _ONLINE:
            raise Refusal("malformed", f"$state must be one of {', '.join(_ONLINE)}")
        return self._presence(device, _ONLINE[state], asleep=state == "sleeping")

    def _describe(self, device: str, channel: str, datatype: str) -> None:
        check_name("the sensor", device)
        check_name("the channel", channel)
        if datatype in _NOT_NUMBERS:
            self._unreadable[device, channel] = datatype
        else:
            self._unreadable.pop((device, channel), None)
