"""Sparkplug B: `spBv1.0/<group>/<kind>/<node>[/<device>]`.

A birth gives each metric's name, alias and datatype. Later messages may give only the alias.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

from iobt_edge.formats.devices.decoder import COMMAND, UNKNOWN_TOPIC, Decoder, LruDict
from iobt_edge.formats.devices.field_filter import DEFAULT_RULES, HOUSEKEEPING, Rule
from iobt_edge.formats.devices.messages import Decoded, Ignored, Reply, oldest_first, with_key
from iobt_edge.formats.devices.sparkplug_schema import Payload, parse_payload
from iobt_edge.formats.payloads import as_text, as_time, check_records
from iobt_edge.protocol import check_name
from iobt_edge.sources import Liveness, Source

NAMESPACE = "spBv1.0"
REBIRTH_INTERVAL = 60.0  # seconds between requests to one node, as a birth loads every host

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype
_BOOLEAN = 11  # lower datatypes are numbers; higher ones cannot be readings
_VALUES = ("double_value", "float_value", "int_value", "long_value", "boolean_value")
_HOUSEKEEPING = "bdseq node_control/* device_control/* properties/* node_info/*"
_DEVICE_LEVELS = {"NBIRTH": 0, "NDATA": 0, "NDEATH": 0, "DBIRTH": 1, "DDATA": 1, "DDEATH": 1}


@dataclass(slots=True)
class _NodeSession:
    """One connection of an edge node. Aliases are valid only within it."""

    number: int
    bd_seq: int | None = None
    seq: int | None = None


class SparkplugDecoder(Decoder):
    liveness = Liveness.ON_CHANGE
    rules = (Rule(HOUSEKEEPING, _HOUSEKEEPING), *DEFAULT_RULES)

    def __init__(self, source: Source, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(source)
        self._clock = clock
        self._numbers = count()
        self._sessions: LruDict[str, _NodeSession] = LruDict()
        self._last_rebirth_request: LruDict[str, float] = LruDict()
        # Name and datatype, by session number, sensor, and alias or name.
        self._metrics: LruDict[tuple[int, str, int | str], tuple[str, int]] = LruDict()

    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]:
        match topic.split("/"):
            case [_, _, "NCMD" | "DCMD", *_]:
                return [COMMAND]
            case ["spBv1.0", group, kind, edge, *device] if _DEVICE_LEVELS.get(kind) == len(device):
                node = f"{group}/{edge}"
                sensor = "/".join([node, *device])
            case _:
                return [UNKNOWN_TOPIC]
        check_name("the sensor", sensor)
        message = parse_payload(payload)
        check_records(len(message.metrics))
        if kind == "NDEATH":
            return [self._read_node_death(node, _bd_seq(message))]

        if kind == "NBIRTH" or node not in self._sessions:
            self._sessions[node] = _NodeSession(next(self._numbers), _bd_seq(message))
        session = self._sessions[node]
        missed_messages = _advance(session, message)
        decoded: list[Decoded]
        if kind == "DDEATH":
            decoded = [self._presence(sensor, online=False)]
        else:
            if birth := kind.endswith("BIRTH"):
                self._read_birth(session, sensor, message)
            decoded, unknown = self._read(session, node, sensor, message, birth)
            missed_messages |= unknown
        if missed_messages and not retain:
            decoded += self._ask_for_rebirth(node)
        return decoded

    def _read_node_death(self, node: str, bd_seq: int | None) -> Decoded:
        session = self._sessions.get(node)
        if session and None not in (session.bd_seq, bd_seq) and session.bd_seq != bd_seq:
            return Ignored("the will of an earlier connection: its bdSeq is not the birth's")
        self._sessions.pop(node, None)
        return self._presence(node, online=False)

    def _read_birth(self, session: _NodeSession, sensor: str, birth: Any) -> None:
        for metric in birth.metrics:
            name = as_text(metric.name)
            check_name("the channel", name)
            key = metric.alias if metric.HasField("alias") else name
            self._metrics[session.number, sensor, key] = (name, metric.datatype)
            self._metrics[session.number, sensor, name] = (name, metric.datatype)

    def _read(
        self, session: _NodeSession, node: str, sensor: str, message: Any, birth: bool
    ) -> tuple[list[Decoded], bool]:
        """The reports in a message, and whether it had metrics that no known birth declares."""
        values: dict[int, dict[str, Any]] = defaultdict(dict)  # by timestamp
        skipped: dict[str, str] = {}
        unknown = 0
        for metric in message.metrics:
            given = as_text(metric.name)
            key = (session.number, sensor, given or metric.alias)
            name, datatype = self._metrics.get(key, (given, metric.datatype))
            if key in self._metrics:
                self._metrics.move_to_end(key)
            is_integer = metric.HasField("int_value") or metric.HasField("long_value")
            if not name or (not datatype and is_integer):  # its sign is unknown
                unknown += 1
                skipped[name or f"alias {metric.alias}"] = "its birth was not heard"
            elif datatype > _BOOLEAN:
                skipped[name] = "not a number"
            elif metric.is_historical and self.source.clock == "arrival":
                skipped[name] = 'historical, which needs clock = "payload"'
            else:
                # In a birth, a metric's timestamp may be that of its last change, long ago.
                stamp = message.timestamp if birth else metric.timestamp or message.timestamp
                values[stamp][name] = _value(metric, datatype)
        if unknown and not values:
            fix = "" if self.source.rebirth else "; restart the node, or set rebirth = true"
            return [Ignored(f"data whose birth was not heard{fix}")], True

        reports = []
        for stamp, readings in (values or {message.timestamp: {}}).items():
            report = self._report(sensor, as_time(stamp), None if sensor == node else node)
            self._fields.apply(report, readings)
            reports.append(with_key(report, (message.seq, stamp) if stamp else None))
        reports[-1].skipped |= skipped
        return oldest_first(reports), unknown > 0

    def _ask_for_rebirth(self, node: str) -> list[Decoded]:
        now = self._clock()
        since_last = now - self._last_rebirth_request.get(node, -float("inf"))
        if not self.source.rebirth or since_last < REBIRTH_INTERVAL:
            return []
        self._last_rebirth_request[node] = now
        request = Payload(timestamp=int(time.time() * 1000))
        request.metrics.add(name=b"Node Control/Rebirth", datatype=_BOOLEAN, boolean_value=True)
        group, edge = node.split("/")
        return [Reply(f"{NAMESPACE}/{group}/NCMD/{edge}", request.SerializeToString())]


def _advance(session: _NodeSession, message: Any) -> bool:
    """Record a message's sequence number, and return whether earlier messages were missed."""
    if not message.HasField("seq"):
        return False
    last, session.seq = session.seq, message.seq
    return last is not None and (message.seq - last) % 256 > 1


def _bd_seq(message: Any) -> int | None:
    found = (m.long_value or m.int_value for m in message.metrics if m.name == b"bdSeq")
    return next(found, None)


def _value(metric: Any, datatype: int) -> Any:
    value = next((getattr(metric, field) for field in _VALUES if metric.HasField(field)), None)
    if metric.is_null:
        return None
    if datatype in _SIGNED_BITS and isinstance(value, int):
        # Senders differ on whether they extend the sign through the unsigned field.
        half = 1 << (_SIGNED_BITS[datatype] - 1)
        return (value + half) % (2 * half) - half
    return value
