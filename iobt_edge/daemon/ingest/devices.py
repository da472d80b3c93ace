"""From a site's messages to what the engine should know of them. No I/O, and no clock.

topic -> source -> decoder -> reports -> new, and of the present? -> observe
                           -> wills   -> news, and of whom?       -> lose
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol, TypeVar
from urllib.parse import unquote

from numpy.typing import ArrayLike
from paho.mqtt.matcher import MQTTMatcher

from iobt_edge.daemon.ingest.timestamps import LagCheck, PayloadClock
from iobt_edge.formats.devices import (
    MISSING,
    Decoded,
    Ignored,
    Liveness,
    Presence,
    Report,
    decoder_for,
)
from iobt_edge.formats.devices.decoder import MAX_TOPIC_LENGTH
from iobt_edge.mqtt.filters import widest
from iobt_edge.protocol import Refusal, ReportingMode
from iobt_edge.settings import Settings
from iobt_edge.sources import Source

MAX_ROUTES = 16_384  # topics whose source is remembered
MAX_WILLS = 16_384  # of one source
MAX_KEYS = 64  # of one device's latest reports, to know a duplicate by
MAX_BRIDGES = 8  # that one device is heard through

NO_SOURCE = Ignored("no source has a topic that matches")
OWN_OUTPUT = Ignored("the daemon's own topic")

K = TypeVar("K")
V = TypeVar("V")
Outcome = tuple[Decoded, Refusal | None]  # what a message said, and why that was not taken


class Sink(Protocol):
    """The engine, or whatever stands in for it."""

    def observe(
        self,
        sensor: str,
        readings: Mapping[str, float],
        time: float,
        mode: ReportingMode,
        size: int,
    ) -> None: ...

    def observe_samples(
        self,
        sensor: str,
        channels: Mapping[str, ArrayLike],
        rate: float,
        time: float,
        mode: ReportingMode,
        size: int,
    ) -> None: ...

    def lose(self, sensor: str) -> None: ...


def sources_of(settings: Settings) -> tuple[Source, ...]:
    return settings.sources or (Source(preset="native", base=settings.sensor_root),)


class _Feed:
    """One source, and what it has shown so far."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.preset, self.liveness = source.preset, source.liveness  # a model's fields are slow
        self.decode = decoder_for(source).decode
        self.modes = {
            liveness: ReportingMode(
                None if liveness is Liveness.PERIODIC else source.max_silence, source.window
            )
            for liveness in Liveness
        }
        self.wills: dict[str, None] = {}  # the names last said to be offline, oldest first
        self.carried: dict[str, set[str]] = {}  # by bridge, the devices last heard through it


@dataclass(slots=True)
class _Device:
    preset: str | None
    clock: PayloadClock | LagCheck
    liveness: Liveness = Liveness.PERIODIC
    heard: float = -math.inf  # when its last report arrived
    time: float = -math.inf  # what that report was about
    stamp: float = math.inf  # the last time taken from its payloads
    keys: dict[Hashable, float] = field(default_factory=dict)  # when each arrived
    bridges: list[tuple[_Feed, str]] = field(default_factory=list)


class DeviceTracker:
    """Subscribe to `filters`, and pass each message to `take`.

    A device is remembered only once the sink has taken its readings, so the sink's cap on sensors
    bounds the tables here.
    """

    def __init__(
        self, sources: Sequence[Source], sink: Sink, own_prefix: str, period: float
    ) -> None:
        self.filters = widest(each for source in sources for each in source.filters)
        self.late = 0  # readings taken although, by their own time, their frame had closed
        self._sink = sink
        self._own_prefix = own_prefix
        self._period = period
        self._feeds = [_Feed(source) for source in sources]
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for feed in reversed(self._feeds):  # of two sources with one filter, the first has it
            for topic_filter in feed.source.filters:
                self._matcher[topic_filter] = feed
        self._route: Callable[[str], _Feed | Ignored] = lru_cache(MAX_ROUTES)(self._match)
        self._devices: dict[str, _Device] = {}
        self._connected = -math.inf

    def take(
        self, topic: str, payload: bytes, now: float, unix_now: float | None, retained: bool
    ) -> list[Outcome]:
        """Act on a message, or raise a Refusal if it cannot be read.

        `now` is monotonic. Without `unix_now`, as for a message from a file, a payload's time
        cannot be judged and is not used. `retained` is for any message of unknown age.
        """
        # A topic may have 64 kB. One that is to be refused for its length must not fill the cache.
        feed = self._route(topic) if len(topic) <= MAX_TOPIC_LENGTH else self._match(topic)
        if isinstance(feed, Ignored):
            return [(feed, None)]
        said = feed.decode(topic, payload, retained)
        outcomes: list[Outcome] = []
        newest = _newest(said) if len(said) > 1 else None
        for item in said:
            try:
                if isinstance(item, Report):
                    if retained:
                        raise Refusal("retained", "a retained reading has no known age")
                    self._report(feed, item, len(payload) // len(said), now, unix_now, newest)
                elif isinstance(item, Presence):
                    self._presence(feed, item, now, retained)
                outcomes.append((item, None))
            except Refusal as refusal:
                outcomes.append((item, refusal))
        return outcomes

    def take_all_topics(self) -> None:
        """Give the first source whatever matches no filter. Call it before any message."""
        self._matcher["#"] = self._feeds[0]

    def source_of(self, topic: str) -> Source | None:
        feed = self._match(topic)
        return None if isinstance(feed, Ignored) else feed.source

    def reconnect(self, now: float) -> None:
        """The broker is about to send its retained messages again."""
        self._connected = now

    def forget(self, sensor: str) -> None:
        """Drop a sensor whose name has expired. `sensor` is encoded, as in an event."""
        name = unquote(sensor)
        if device := self._devices.pop(name, None):
            while device.bridges:
                _part(name, *device.bridges.pop())

    def _match(self, topic: str) -> _Feed | Ignored:
        """The narrowest filter wins: from the left, a name beats `+`, and `+` beats `#`."""
        if topic.startswith(self._own_prefix):
            return OWN_OUTPUT
        return next(self._matcher.iter_match(topic), NO_SOURCE)  # type: ignore[no-untyped-call]

    def _report(
        self,
        feed: _Feed,
        report: Report,
        size: int,
        now: float,
        unix_now: float | None,
        newest: float | None,
    ) -> None:
        name, source = report.sensor, feed.source
        device = self._devices.get(name) or _newcomer(source, report)
        if device.preset != feed.preset:
            raise Refusal(
                "name_clash",
                f"a {device.preset} device is already called {name!r:.80}; rename one of the two",
            )
        key = report.key
        if key is None and report.time is not None and source.clock == "payload":
            key = report.time, *report.readings.items(), *report.waves
        if key is not None and now - device.keys.get(key, -math.inf) < source.max_age:
            self._carry(feed, report, device)  # it may have come through a second bridge
            raise Refusal("duplicate", "the same reading came before")

        time = now
        if report.time is not None and unix_now is not None:
            try:
                age = _age(device, report.time, now, unix_now, newest)
            except Refusal:
                if device.liveness is Liveness.ON_CHANGE and report.time > device.stamp:
                    self._sink.lose(name)  # what it holds is older still, and has changed since
                raise
            time, device.stamp = max(now - min(age, source.max_age), device.time), report.time
            if isinstance(device.clock, PayloadClock):
                report = device.clock.in_order(report.time, report)
                self.late += age > self._period

        readings, waves = report.readings, report.waves
        liveness = feed.liveness or report.liveness
        if report.skipped and liveness is not Liveness.PERIODIC:  # or their last would be held
            missing = [channel for channel, why in report.skipped.items() if why == MISSING]
            readings = dict.fromkeys(missing, math.nan) | readings
        if waves and report.rate:
            self._sink.observe_samples(name, waves, report.rate, time, feed.modes[liveness], size)
            size = 0
        if readings or not waves:
            self._sink.observe(name, readings, time, feed.modes[liveness], size)

        self._devices[name] = device
        device.liveness, device.heard, device.time = liveness, now, time
        if key is not None:
            # A switch may well go back, within a second, to what it said before.
            _remember(device.keys, key, now, 1 if liveness is Liveness.ON_CHANGE else MAX_KEYS)
        if report.via is not None:
            self._carry(feed, report, device)

    def _carry(self, feed: _Feed, report: Report, device: _Device) -> None:
        if report.via is not None and (feed, report.via) not in device.bridges:
            device.bridges.append((feed, report.via))
            feed.carried.setdefault(report.via, set()).add(report.sensor)
            if len(device.bridges) > MAX_BRIDGES:
                _part(report.sensor, *device.bridges.pop(0))

    def _presence(self, feed: _Feed, presence: Presence, now: float, retained: bool) -> None:
        name, device = presence.sensor, self._devices.get(presence.sensor)
        device = device if device and device.preset == feed.preset else None
        if presence.online or presence.asleep:
            feed.wills.pop(name, None)
            if device and not retained:
                if presence.asleep:
                    device.liveness = feed.liveness or Liveness.SLEEPING
                self._sink.observe(name, {}, now, feed.modes[device.liveness], 0)
            return

        stale = retained and self._is_stale(feed, name)
        _remember(feed.wills, name, None, MAX_WILLS)
        if stale:
            raise Refusal("retained", "the will is older than the device's readings")
        if device and device.liveness is not Liveness.SLEEPING:
            self._sink.lose(name)
        for behind in feed.carried.pop(name, ()):
            bridges = self._devices[behind].bridges
            bridges.remove((feed, name))
            if not bridges:
                self._sink.lose(behind)

    def _is_stale(self, feed: _Feed, name: str) -> bool:
        """A retained will is news only if it appeared while we were away, and nothing belies it."""
        devices = map(self._devices.get, [name, *feed.carried.get(name, ())])
        return name in feed.wills or any(d and d.heard >= self._connected for d in devices)


def _newcomer(source: Source, report: Report) -> _Device:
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


def _newest(said: Sequence[Decoded]) -> float | None:
    times = [item.time for item in said if isinstance(item, Report) and item.time is not None]
    return max(times, default=None)


def _part(sensor: str, feed: _Feed, bridge: str) -> None:
    feed.carried[bridge].discard(sensor)
    if not feed.carried[bridge]:
        del feed.carried[bridge]


def _remember(table: dict[K, V], key: K, value: V, limit: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]
