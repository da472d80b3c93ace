"""Sparkplug B: `spBv1.0/<group>/<kind>/<node>[/<device>]`.

A birth gives each metric's name, alias and datatype. Later messages may give only the alias. A
new birth may give the aliases new meanings, so they are dropped once any message has been missed.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import count
from typing import Any

from iobt_edge.formats.devices.decoder import COMMAND, UNKNOWN_TOPIC, Decoder, LruDict
from iobt_edge.formats.devices.field_filter import DEFAULT_RULES, HOUSEKEEPING, NOT_A_NUMBER, Rule
from iobt_edge.formats.devices.messages import (
    Decoded,
    Ignored,
    Reply,
    Unavailable,
    oldest_first,
    with_key,
)
from iobt_edge.formats.devices.sparkplug_schema import Payload, parse_payload
from iobt_edge.formats.payloads import as_text, as_time, check_records
from iobt_edge.protocol import check_name
from iobt_edge.sources import Liveness, Source

NAMESPACE = "spBv1.0"
REBIRTH_INTERVAL = 60.0  # seconds between requests to one node, as a birth loads every host
LATE_WILL = (
    600.0  # seconds after a birth by which a broker has noticed that the last connection died
)
SEQUENCE = 256  # `seq` and `bdSeq` count modulo this
GOOD_QUALITY = range(192, 256)  # Sparkplug's GOOD is 192, BAD 0 and STALE 500. OPC adds up to 63

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype
_BOOLEAN, _STRING = 11, 12  # lower datatypes are numbers; higher ones cannot be readings
_VALUES = ("double_value", "float_value", "int_value", "long_value", "boolean_value")
_HOUSEKEEPING = "bdseq node_control/* device_control/* properties/* node_info/*"
_DEVICE_LEVELS = {"NBIRTH": 0, "NDATA": 0, "NDEATH": 0, "DBIRTH": 1, "DDATA": 1, "DDEATH": 1}


@dataclass(slots=True)
class _NodeSession:
    """One connection of an edge node. Aliases are valid only within it."""

    number: int
    born: float
    bd_seq: int | None = None
    replaced_bd_seq: int | None = None  # of the connection before, if its will is still to come
    gaps: int = 0  # in `seq`. Any of them may hide a birth
    seq: int | None = None
    timestamp: int = 0  # of the message with that `seq`

    def advance(self, message: Any) -> bool:
        """Record a message's sequence number, and return whether earlier messages were missed."""
        if not message.HasField("seq"):
            return False
        step = 1 if self.seq is None else (message.seq - self.seq) % SEQUENCE
        # A number that comes again at another time has been counted up again from a birth's 0.
        reused = step == 0 and message.seq != 0 and message.timestamp != self.timestamp
        missed = step > 1 or reused
        self.seq, self.timestamp, self.gaps = message.seq, message.timestamp, self.gaps + missed
        return bool(missed)

    def is_older(self, bd_seq: int | None) -> bool:
        """Whether `bd_seq` seems to be that of a connection before this one."""
        if bd_seq is None or self.bd_seq is None or bd_seq == self.bd_seq:
            return False
        return bd_seq == self.replaced_bd_seq or (self.bd_seq - bd_seq) % SEQUENCE < SEQUENCE // 2

    def key(self, sensor: str, name: str, alias: int) -> Hashable:
        """What identifies a metric: its name, or else its alias, which holds until the next gap."""
        return (self.number, sensor, name) if name else (self.number, sensor, self.gaps, alias)


class SparkplugDecoder(Decoder):
    liveness = Liveness.ON_CHANGE
    rules = (Rule(HOUSEKEEPING, _HOUSEKEEPING), *DEFAULT_RULES)

    def __init__(self, source: Source, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(source)
        self._clock = clock
        self._numbers = count()
        self._sessions: LruDict[str, _NodeSession] = LruDict()
        self._last_rebirth_request: LruDict[str, float] = LruDict()
        self._metrics: LruDict[Hashable, tuple[str, int]] = LruDict()  # name and datatype
        self._hears_whole_nodes = all(map(_covers_whole_nodes, source.filters))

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
            return [self._read_node_death(node, _bd_seq(message), retain)]

        session = self._sessions.get(node)
        if kind == "NBIRTH" or session is None:
            replaced = session.bd_seq if session else None
            session = _NodeSession(next(self._numbers), self._clock(), _bd_seq(message), replaced)
            self._sessions[node] = session
        missed_messages = self._hears_whole_nodes and session.advance(message)
        decoded: list[Decoded]
        if kind == "DDEATH":
            decoded = [self._presence(sensor, online=False)]
        else:
            if birth := kind.endswith("BIRTH"):
                self._read_birth(session, sensor, message)
                if retain:  # it is the latest birth, however many messages have followed it
                    session.seq = None
            decoded, unknown = self._read(session, node, sensor, message, birth)
            missed_messages |= unknown
        if missed_messages and not retain:
            decoded += self._ask_for_rebirth(node)
        return decoded

    def _read_node_death(self, node: str, bd_seq: int | None, retain: bool) -> Decoded:
        session = self._sessions.get(node)
        if session and session.is_older(bd_seq):
            # Otherwise the node has restarted unseen, and has counted from 0 again.
            may_be_late = not session.gaps and self._clock() - session.born < LATE_WILL
            if may_be_late or retain:
                return Ignored("the will of an earlier connection, by its bdSeq")
        self._sessions.pop(node, None)
        return self._presence(node, online=False)

    def _read_birth(self, session: _NodeSession, sensor: str, birth: Any) -> None:
        for metric in birth.metrics:
            name = as_text(metric.name)
            check_name("the channel", name)
            self._metrics[session.key(sensor, name, 0)] = name, metric.datatype
            if metric.HasField("alias"):
                self._metrics[session.key(sensor, "", metric.alias)] = name, metric.datatype

    def _read(
        self, session: _NodeSession, node: str, sensor: str, message: Any, birth: bool
    ) -> tuple[list[Decoded], bool]:
        """The reports in a message, and whether it had metrics that no known birth declares."""
        values: dict[int, dict[str, Any]] = defaultdict(dict)  # by timestamp
        skipped: dict[str, str] = {}
        void: list[str] = []
        unknown = False
        for metric in message.metrics:
            given = as_text(metric.name)
            key = session.key(sensor, given, metric.alias)
            name, datatype = self._metrics.get(key, (given, metric.datatype))
            if key in self._metrics:
                self._metrics.move_to_end(key)
            is_integer = metric.HasField("int_value") or metric.HasField("long_value")
            if not name or (not datatype and is_integer):  # its sign is unknown
                unknown = True
                skipped[name or f"alias {metric.alias}"] = "its birth was not heard"
            elif datatype > _STRING:
                skipped[name] = NOT_A_NUMBER
                void.append(name)
            elif metric.is_historical and self.source.clock == "arrival":
                skipped[name] = 'historical, which needs clock = "payload"'
            else:
                # In a birth, a metric's timestamp may be that of its last change, long ago.
                stamp = message.timestamp if birth else metric.timestamp or message.timestamp
                values[stamp][name] = _value(metric, datatype)
        # Something has changed, and we cannot tell what, so no held value can be relied on.
        outdated: list[Decoded] = [Unavailable(sensor)] if unknown else []
        if unknown and not values:
            fix = "" if self.source.rebirth else "; restart the node, or set rebirth = true"
            return [*outdated, Ignored(f"data whose birth was not heard{fix}")], True

        reports = []
        for stamp, readings in (values or {message.timestamp: {}}).items():
            report = self._report(sensor, as_time(stamp), None if sensor == node else node)
            self._fields.apply(report, readings)
            reports.append(with_key(report, (message.seq, stamp) if stamp else None))
        reports[-1].skipped |= skipped
        reports[-1].void += void
        return outdated + oldest_first(reports), unknown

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


def _covers_whole_nodes(topic_filter: str) -> bool:
    """A node's devices share its `seq`, so a filter that leaves any of them out makes gaps."""
    match topic_filter.split("/"):
        case ["#"] | [_, "#"] | [_, _, "#"] | [_, _, "+", "#"] | [_, _, "+", _, "#"]:
            return True
    return False


def _bd_seq(message: Any) -> int | None:
    found = (m.long_value or m.int_value for m in message.metrics if m.name == b"bdSeq")
    return next(found, None)


def _has_good_quality(metric: Any) -> bool:
    """A metric without the property `Quality` is good."""
    return all(
        value.int_value in GOOD_QUALITY
        for key, value in zip(metric.properties.keys, metric.properties.values, strict=False)
        if key == b"Quality" and value.HasField("int_value")
    )


def _value(metric: Any, datatype: int) -> Any:
    value = next((getattr(metric, field) for field in _VALUES if metric.HasField(field)), None)
    if metric.is_null or not _has_good_quality(metric):
        return None
    if metric.HasField("string_value"):
        return metric.string_value.decode(errors="replace")
    if datatype in _SIGNED_BITS and isinstance(value, int):
        # Senders differ on whether they extend the sign through the unsigned field.
        half = 1 << (_SIGNED_BITS[datatype] - 1)
        return (value + half) % (2 * half) - half
    return value
