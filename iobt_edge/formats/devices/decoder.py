"""What the decoders of all presets share."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, TypeVar

from iobt_edge.formats.devices.field_filter import USUAL, FieldFilter, Rule
from iobt_edge.formats.devices.messages import Decoded, Ignored, Presence, Report
from iobt_edge.formats.payloads import MAX_READINGS_BYTES, check_size, flatten
from iobt_edge.protocol import DEFAULT_CHANNEL, Refusal, check_name
from iobt_edge.sources import Liveness, Source

MAX_TOPIC_LENGTH = 1024
MAX_RECORDS = 10_000  # lines, records or metrics in one message
MAX_REMEMBERED = 32_768  # entries in each of a decoder's tables

UNKNOWN_TOPIC = Ignored("this source has no readings on such a topic")
CLEARED = Ignored("an empty message, which only clears a retained one")
COMMAND = Ignored("a command, not a measurement")

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """A table that forgets what was set longest ago."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > MAX_REMEMBERED:
            self.popitem(last=False)


class Decoder(ABC):
    """Reads one source's messages, in the order that they came."""

    def __init__(self, source: Source, liveness: Liveness, rules: Iterable[Rule] = USUAL) -> None:
        self.source = source
        self._liveness = source.liveness or liveness
        self._sieve = FieldFilter(source, rules)

    def decode(self, topic: str, payload: bytes, retain: bool = False) -> list[Decoded]:
        """What a message says, with reports oldest first. Raises `Refusal` if it is malformed."""
        check_size(payload, MAX_READINGS_BYTES)
        if len(topic) > MAX_TOPIC_LENGTH:
            raise Refusal("bad_name", f"a topic may have {MAX_TOPIC_LENGTH} characters at most")
        return self._decode(topic, payload, retain) if payload else [CLEARED]

    @abstractmethod
    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]: ...

    def _report(self, sensor: str, time: float | None = None, via: str | None = None) -> Report:
        check_name("the sensor", sensor)
        return Report(sensor, {}, time=time, liveness=self._liveness, via=via)

    def _presence(self, sensor: str, online: bool, asleep: bool = False) -> Presence:
        """A sensor's own coming or going. One that sleeps by design goes only to sleep."""
        check_name("the sensor", sensor)
        asleep |= self._liveness is Liveness.SLEEPING
        return Presence(sensor, online, asleep and not online)


def by_channel(message: Any, prefix: str) -> dict[str, Any]:
    """A message's values by channel, where `prefix` is the levels of its topic that name one."""
    prefix = prefix.replace("/", ".")
    if isinstance(message, dict) and not prefix:
        return flatten(message)
    return flatten({prefix or DEFAULT_CHANNEL: message})


def stamped(report: Report, stamp: object) -> Report:
    """Give a report its key. A stamp may repeat, so the readings are part of it."""
    if isinstance(stamp, str | int | float | tuple):
        report.key = hash(repr((stamp, report.readings, list(report.waves))))
    return report


def oldest_first(reports: Iterable[Report]) -> list[Decoded]:
    """Those without a time come last, in the order given."""
    return [*sorted(reports, key=lambda report: report.time or float("inf"))]


def check_records(count: int) -> None:
    if count > MAX_RECORDS:
        raise Refusal("too_large", f"a message may hold {MAX_RECORDS} records at most")
