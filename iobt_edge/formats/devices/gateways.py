"""Other daemons as sensors: a node is one sensor, and each of its tasks is a channel."""

from hashlib import blake2s

from iobt_edge.formats.devices.decoder import UNKNOWN_TOPIC, Decoder
from iobt_edge.formats.devices.field_filter import Rule
from iobt_edge.formats.devices.mapping import is_online
from iobt_edge.formats.devices.messages import Decoded, Report, with_key
from iobt_edge.formats.payloads import as_time, parse
from iobt_edge.protocol import Refusal, class_name

CODE_BYTES = 3  # 24 bits, the most that a frame's 32-bit floats hold exactly


def class_code(name: str) -> float:
    """Hash a class name to a number from 0 to 1, the same on every gateway and after a restart.

    One-hot channels would not do: each would be missing until its class was predicted again.
    """
    digest = blake2s(class_name(name).encode(), digest_size=CODE_BYTES).digest()
    return int.from_bytes(digest) / (1 << 8 * CODE_BYTES)


class GatewayDecoder(Decoder):
    # Confidence rises as a gateway learns, which a hub would mistake for sensor drift.
    rules = (Rule("changes as the gateway learns", "*.confidence"),)

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        match topic.split("/"):
            case [*_, "iobt", node, "prediction", task]:
                return [self._prediction(node, task, parse(payload))]
            case [*_, "iobt", node, "status" | "link"]:  # last wills: the daemon's, its bridge's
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
        return with_key(self._fields.apply(report, values), report.time)
