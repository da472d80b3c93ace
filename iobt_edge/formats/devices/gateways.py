"""Other daemons as sensors: a node is one sensor, and each of its tasks is a channel."""

from hashlib import blake2s

from iobt_edge.formats.devices.decoder import UNKNOWN_TOPIC, Decoder, stamped
from iobt_edge.formats.devices.field_filter import Rule
from iobt_edge.formats.devices.mapping import is_online
from iobt_edge.formats.devices.messages import Decoded, Report
from iobt_edge.formats.payloads import as_time, parse
from iobt_edge.protocol import Refusal, class_name
from iobt_edge.sources import Liveness, Source

CODE_BYTES = 3  # as many as a frame's 32-bit floats hold exactly

# It rises as a gateway learns, which a hub would take for drift.
_CONFIDENCE = Rule("changes as the gateway learns", "*.confidence")


def class_code(name: str) -> float:
    """A number from 0 to 1 that stands for a class.

    It depends on the name alone, so it is the same from every gateway and after every restart.
    A channel for each class would be missing until that class had been heard again.
    """
    digest = blake2s(class_name(name).encode(), digest_size=CODE_BYTES).digest()
    return int.from_bytes(digest) / (1 << 8 * CODE_BYTES)


class GatewayDecoder(Decoder):
    def __init__(self, source: Source) -> None:
        super().__init__(source, Liveness.PERIODIC, [_CONFIDENCE])

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        match topic.split("/"):
            case [*_, "iobt", node, "prediction", task]:
                return [self._prediction(node, task, parse(payload))]
            case [*_, "iobt", node, "status" | "link"]:  # the daemon's will, and its bridge's
                return [self._presence(node, is_online(parse(payload)))]
        return [UNKNOWN_TOPIC]

    def _prediction(self, node: str, task: str, message: object) -> Report:
        if not isinstance(message, dict) or "prediction" not in message:
            raise Refusal("malformed", 'a prediction is a map with the key "prediction"')
        answer, confidence = message["prediction"], message.get("confidence")
        if not isinstance(answer, str | int | float | None):
            raise Refusal("malformed", "a prediction must be a class, a number or null")
        values = {
            task: class_code(answer) if isinstance(answer, str) else answer,
            f"{task}.confidence": None if answer is None else confidence,
        }
        report = self._report(node, as_time(message.get("time")))
        return stamped(self._sieve.sift(report, values), report.time)
