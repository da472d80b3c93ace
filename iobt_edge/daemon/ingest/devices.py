"""Decodes devices' messages, and tells the engine of new readings and of devices that went offline.

It refuses duplicate, old and retained readings, and applies a bridge's last will to the devices
behind that bridge. It does no I/O and reads no clock, so `sniff` uses it too.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol, TypeVar
from urllib.parse import unquote

from paho.mqtt.matcher import MQTTMatcher

from iobt_edge.daemon.ingest.timestamps import LagCheck, PayloadClock
from iobt_edge.formats.devices import decoder_for
from iobt_edge.formats.devices.decoder import MAX_TOPIC_LENGTH
from iobt_edge.formats.devices.field_filter import MISSING
from iobt_edge.formats.devices.messages import Decoded, Ignored, Presence, Report, Waves
from iobt_edge.mqtt.filters import widest
from iobt_edge.protocol import Refusal, ReportingMode
from iobt_edge.settings import Settings
from iobt_edge.sources import Liveness, Source

MAX_ROUTES = 16_384  # topics whose source is cached
MAX_WILLS = 16_384  # of one source
MAX_KEYS = 64  # of one device's latest reports, to recognise duplicates
MAX_BRIDGES = 8  # remembered for one device

NO_SOURCE = Ignored("no source has a topic that matches")
NODE_TOPIC = Ignored("the daemon's own topic")

K = TypeVar("K")
V = TypeVar("V")
Outcome = tuple[Decoded, Refusal | None]  # an item of a message, and why it was refused


class Sink(Protocol):
    """The calls on the engine that are used here. `sniff` implements them too."""

    def observe(
        self, sensor: str, readings: dict[str, float], time: float, mode: ReportingMode, size: int
    ) -> None: ...

    def observe_samples(
        self, sensor: str, channels: Waves, rate: float, time: float, mode: ReportingMode, size: int
    ) -> None: ...

    def lose(self, sensor: str) -> None: ...


def sources_of(settings: Settings) -> tuple[Source, ...]:
    return settings.sources or (Source(preset="native", base=settings.sensor_root),)


class _SourceState:
    """One configured source, with its decoder and what is known of its wills and bridges."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.preset, self.liveness = source.preset, source.liveness  # pydantic's fields are slow
        self.decode = decoder_for(source).decode
        self.modes = dict.fromkeys(Liveness, ReportingMode(source.max_silence, source.window))
        self.modes[Liveness.PERIODIC] = ReportingMode(None, source.window)
        self.wills: dict[str, None] = {}  # the names last reported offline, oldest first
        self.behind: dict[str, set[str]] = {}  # the devices behind each bridge


@dataclass(slots=True)
class _Device:
    preset: str | None
    clock: PayloadClock | LagCheck
    liveness: Liveness = Liveness.PERIODIC
    last_arrival: float = -math.inf
    time: float = -math.inf  # the time given to the engine for its last report
    stamp: float = math.inf  # the last timestamp accepted from its payloads
    keys: dict[Hashable, float] = field(default_factory=dict)  # of recent reports, with arrivals
    bridges: list[tuple[_SourceState, str]] = field(default_factory=list)


class DeviceTracker:
    """Subscribe to `filters`, and pass each message to `take`.

    A device is remembered only once the sink has taken its readings, so the sink's cap on sensors
    bounds the tables here.
    """

    def __init__(
        self, sources: Sequence[Source], sink: Sink, node_prefix: str, period: float
    ) -> None:
        self.filters = widest(each for source in sources for each in source.filters)
        self.late = 0  # readings taken although, by their own time, their frame had closed
        self._sink = sink
        self._node_prefix = node_prefix
        self._period = period
        self._sources = [_SourceState(source) for source in sources]
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for origin in reversed(self._sources):  # of two sources with one filter, the first wins
            for topic_filter in origin.source.filters:
                self._matcher[topic_filter] = origin
        self._route: Callable[[str], _SourceState | Ignored] = lru_cache(MAX_ROUTES)(self._match)
        self._devices: dict[str, _Device] = {}
        self._connected = -math.inf

    def take(
        self, topic: str, payload: bytes, now: float, unix_now: float | None, retained: bool
    ) -> list[Outcome]:
        """Act on a message, or raise a Refusal if it cannot be read.

        `now` is monotonic. Without `unix_now`, as for a message from a file, a payload's time
        cannot be checked and is not used. `retained` is for any message of unknown age.
        """
        # A topic may have 64 kB. One that is to be refused for its length must not fill the cache.
        origin = self._route(topic) if len(topic) <= MAX_TOPIC_LENGTH else self._match(topic)
        if isinstance(origin, Ignored):
            return [(origin, None)]
        items = origin.decode(topic, payload, retained)
        outcomes: list[Outcome] = []
        newest = _newest(items) if len(items) > 1 else None
        for item in items:
            try:
                if isinstance(item, Report):
                    if retained:
                        raise Refusal("retained", "a retained reading has no known age")
                    size = len(payload) // len(items)
                    self._take_report(origin, item, size, now, unix_now, newest)
                elif isinstance(item, Presence):
                    self._take_presence(origin, item, now, retained)
                outcomes.append((item, None))
            except Refusal as refusal:
                outcomes.append((item, refusal))
        return outcomes

    def take_all_topics(self) -> None:
        """Give the first source whatever matches no filter. Call it before any message."""
        self._matcher["#"] = self._sources[0]

    def source_of(self, topic: str) -> Source | None:
        origin = self._match(topic)
        return None if isinstance(origin, Ignored) else origin.source

    def reconnect(self, now: float) -> None:
        """Note a new connection, on which the broker sends its retained messages again."""
        self._connected = now

    def forget(self, sensor: str) -> None:
        """Drop a sensor whose name has expired. `sensor` is encoded, as in an event."""
        name = unquote(sensor)
        if device := self._devices.pop(name, None):
            while device.bridges:
                _leave_bridge(name, *device.bridges.pop())

    def _match(self, topic: str) -> _SourceState | Ignored:
        """The narrowest filter wins: from the left, a name beats `+`, and `+` beats `#`."""
        if topic.startswith(self._node_prefix):
            return NODE_TOPIC
        return next(self._matcher.iter_match(topic), NO_SOURCE)  # type: ignore[no-untyped-call]

    def _take_report(
        self,
        origin: _SourceState,
        report: Report,
        size: int,
        now: float,
        unix_now: float | None,
        newest: float | None,
    ) -> None:
        name, source = report.sensor, origin.source
        device = self._devices.get(name) or _new_device(source, report)
        if device.preset != origin.preset:
            clash = f"a {device.preset} device is already called {name!r:.80}"
            raise Refusal("name_clash", f"{clash}; rename one of the two")
        key = report.key
        if key is None and report.time is not None and source.clock == "payload":
            key = report.time, *report.readings.items(), *report.waves
        if key is not None and now - device.keys.get(key, -math.inf) < source.max_age:
            self._note_bridge(origin, report, device)  # it may have come through a second bridge
            raise Refusal("duplicate", "the same reading came before")

        time = now
        if report.time is not None and unix_now is not None:
            try:
                age = _age(device, report.time, now, unix_now, newest)
            except Refusal:
                if device.liveness is Liveness.ON_CHANGE and report.time > device.stamp:
                    self._sink.lose(name)  # its held value is known to be out of date
                raise
            time, device.stamp = max(now - min(age, source.max_age), device.time), report.time
            if isinstance(device.clock, PayloadClock):
                report = device.clock.in_order(report.time, report)
                self.late += age > self._period

        readings, waves = report.readings, report.waves
        liveness = origin.liveness or report.liveness
        if report.skipped and liveness is not Liveness.PERIODIC:  # or old values stay held
            missing = [channel for channel, why in report.skipped.items() if why == MISSING]
            readings = dict.fromkeys(missing, math.nan) | readings
        if waves and report.rate:
            self._sink.observe_samples(name, waves, report.rate, time, origin.modes[liveness], size)
            size = 0
        if readings or not waves:
            self._sink.observe(name, readings, time, origin.modes[liveness], size)

        self._devices[name] = device
        device.liveness, device.last_arrival, device.time = liveness, now, time
        if key is not None:
            # A switch may return to an earlier value within one timestamp, which is no duplicate.
            _remember(device.keys, key, now, 1 if liveness is Liveness.ON_CHANGE else MAX_KEYS)
        if report.via is not None:
            self._note_bridge(origin, report, device)

    def _note_bridge(self, origin: _SourceState, report: Report, device: _Device) -> None:
        if report.via is not None and (origin, report.via) not in device.bridges:
            device.bridges.append((origin, report.via))
            origin.behind.setdefault(report.via, set()).add(report.sensor)
            if len(device.bridges) > MAX_BRIDGES:
                _leave_bridge(report.sensor, *device.bridges.pop(0))

    def _take_presence(
        self, origin: _SourceState, presence: Presence, now: float, retained: bool
    ) -> None:
        name, device = presence.sensor, self._devices.get(presence.sensor)
        device = device if device and device.preset == origin.preset else None
        if presence.online or presence.asleep:
            origin.wills.pop(name, None)
            if device and not retained:
                if presence.asleep:
                    device.liveness = origin.liveness or Liveness.SLEEPING
                self._sink.observe(name, {}, now, origin.modes[device.liveness], 0)
            return

        stale = retained and self._is_stale(origin, name)
        _remember(origin.wills, name, None, MAX_WILLS)
        if stale:
            raise Refusal("retained", "the will is older than the device's readings")
        if device and device.liveness is not Liveness.SLEEPING:
            self._sink.lose(name)
        for sensor in origin.behind.pop(name, ()):
            bridges = self._devices[sensor].bridges
            bridges.remove((origin, name))
            if not bridges:
                self._sink.lose(sensor)

    def _is_stale(self, origin: _SourceState, name: str) -> bool:
        """A retained will is stale if we saw it before, or had a reading since we connected."""
        devices = map(self._devices.get, [name, *origin.behind.get(name, ())])
        return name in origin.wills or any(d and d.last_arrival >= self._connected for d in devices)


def _new_device(source: Source, report: Report) -> _Device:
    if not report.readings and not report.waves:
        why = next(iter(report.skipped.values()), "the message holds none")
        raise Refusal("no_reading", f"no reading has come from {report.sensor!r:.80}: {why}")
    clock = PayloadClock if source.clock == "payload" else LagCheck
    return _Device(source.preset, clock(source.max_age))


def _age(device: _Device, stamp: float, now: float, unix_now: float, newest: float | None) -> float:
    if isinstance(device.clock, PayloadClock):
        return device.clock.age(stamp, unix_now)
    device.clock.check(stamp, now)
    return 0.0 if newest is None else newest - stamp  # a batch ends now, and keeps its spacing


def _newest(items: Sequence[Decoded]) -> float | None:
    times = [item.time for item in items if isinstance(item, Report) and item.time is not None]
    return max(times, default=None)


def _leave_bridge(sensor: str, origin: _SourceState, bridge: str) -> None:
    origin.behind[bridge].discard(sensor)
    if not origin.behind[bridge]:
        del origin.behind[bridge]


def _remember(table: dict[K, V], key: K, value: V, limit: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]
