"""The base class and helpers that the decoders of all presets share."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from typing import Any, TypeVar

from iobt_edge.formats.devices.field_filter import DEFAULT_RULES, FieldFilter, Rule
from iobt_edge.formats.devices.messages import Decoded, Ignored, Presence, Report
from iobt_edge.formats.payloads import MAX_READINGS_BYTES, check_size, flatten
from iobt_edge.protocol import DEFAULT_CHANNEL, Refusal, check_name
from iobt_edge.sources import Liveness, Source

MAX_TOPIC_LENGTH = 1024
MAX_REMEMBERED = 32_768  # entries in each of a decoder's tables

UNKNOWN_TOPIC = Ignored("this source has no readings on such a topic")
CLEARED = Ignored("an empty message, which only clears a retained one")
COMMAND = Ignored("a command, not a measurement")

K = TypeVar("K")
V = TypeVar("V")


class LruDict(OrderedDict[K, V]):
    """A dict that, when full, drops the entry that was set longest ago."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > MAX_REMEMBERED:
            self.popitem(last=False)


class Decoder(ABC):
    """Decodes one source's messages. It keeps state, so give them in order of arrival."""

    liveness = Liveness.PERIODIC  # unless the source sets another
    rules: tuple[Rule, ...] = DEFAULT_RULES
    interval: float | None = None  # seconds to expect between a periodic device's reports
    max_silence: float | None = None  # seconds, in place of the default for a source
    keeps_empty = False  # an empty payload is a value, and does more than clear a retained one
    caching_bridge: str | None = None  # the name of a bridge that republishes its devices' states

    def __init__(self, source: Source) -> None:
        self.source = source
        self._liveness = source.liveness or self.liveness
        self._fields = FieldFilter(source, self.rules)

    def decode(self, topic: str, payload: bytes, retain: bool = False) -> list[Decoded]:
        """Decode a message, oldest report first. Raises `Refusal` if it is malformed."""
        check_size(payload, MAX_READINGS_BYTES)
        if len(topic) > MAX_TOPIC_LENGTH:
            raise Refusal("bad_name", f"a topic may have {MAX_TOPIC_LENGTH} characters at most")
        return self._decode(topic, payload, retain) if payload or self.keeps_empty else [CLEARED]

    @abstractmethod
    def _decode(self, topic: str, payload: bytes, retain: bool) -> list[Decoded]: ...

    def _report(self, sensor: str, time: float | None = None, via: str | None = None) -> Report:
        check_name("the sensor", sensor)
        return Report(sensor, {}, time=time, liveness=self._liveness, via=via)

    def _presence(self, sensor: str, online: bool, asleep: bool = False) -> Presence:
        """A sensor went online or offline. For a `sleeping` source, offline means asleep."""
        check_name("the sensor", sensor)
        asleep |= self._liveness is Liveness.SLEEPING
        return Presence(sensor, online, asleep and not online)


def by_channel(message: Any, prefix: str) -> dict[str, Any]:
    """Flatten a message to values by channel. `prefix` is the channel part of its topic."""
    prefix = prefix.replace("/", ".")
    if isinstance(message, dict) and not prefix:
        return flatten(message)
    return flatten({prefix or DEFAULT_CHANNEL: message})
