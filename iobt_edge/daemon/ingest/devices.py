"""Decodes devices' messages, and tells the engine of new readings and of devices that went offline.

Only a live report shows that a device is alive. One that was retained, or that a bridge had cached,
only updates held values. It does no I/O and reads no clock, so `sniff` uses it too.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from urllib.parse import unquote

from iobt_edge.daemon.ingest.cached_states import CachedStates
from iobt_edge.daemon.ingest.device import Device
from iobt_edge.daemon.ingest.own_entities import own_entity_topics
from iobt_edge.daemon.ingest.presence import PresenceTable
from iobt_edge.daemon.ingest.sink import Sink
from iobt_edge.daemon.ingest.source_table import ActiveSource, SourceTable
from iobt_edge.daemon.ingest.timestamps import PayloadClock
from iobt_edge.daemon.ingest.words import WordEncoder, without_events
from iobt_edge.formats.devices.messages import (
    Decoded,
    Ignored,
    Presence,
    Report,
    Unavailable,
)
from iobt_edge.mqtt.filters import widest
from iobt_edge.protocol import Refusal, ReportingMode
from iobt_edge.settings import Settings
from iobt_edge.sources import HOME_ASSISTANT_STATUS, Liveness, Source

Outcome = tuple[Decoded, Refusal | None]  # an item of a message, and why it was refused


def sources_of(settings: Settings) -> tuple[Source, ...]:
    return settings.sources or (Source(preset="native", base=settings.sensor_root),)


class DeviceTracker:
    """Subscribe to `filters`, and pass each message to `take`.

    A device is remembered only while the sink has it, so the sink's cap on sensors bounds that.
    """

    def __init__(
        self, sources: Sequence[Source], sink: Sink, node_prefix: str, period: float
    ) -> None:
        self.filters = widest(each for source in sources for each in source.filters)
        self.late = 0  # readings taken although, by their own time, their frame had closed
        self._sink, self._period = sink, period
        self._table = SourceTable(sources, node_prefix)
        self._presence = {source.preset: PresenceTable() for source in sources}
        bridges = (source.decoder.caching_bridge for source in self._table.sources)
        self._caches = {bridge: CachedStates() for bridge in bridges if bridge}
        self._devices: dict[str, Device] = {}
        self._words = WordEncoder(sink)
        self._connected = -math.inf

    def take(
        self, topic: str, payload: bytes, now: float, unix_now: float | None, retained: bool
    ) -> list[Outcome]:
        """Act on a message, or raise a Refusal if it cannot be read.

        `now` is monotonic. Without `unix_now`, as for a message from a file, a payload's time
        cannot be checked and is not used. `retained` is for any message of unknown age.
        """
        if topic == HOME_ASSISTANT_STATUS and payload.lower() == b"online" and not retained:
            for cache in self._caches.values():
                cache.expect(now)
        if isinstance(source := self._table.find(topic), Ignored):
            return [(source, None)]
        items = source.decoder.decode(topic, payload, retained)
        outcomes: list[Outcome] = []
        newest = _newest(items) if len(items) > 1 else None
        for item in items:
            has_words = False
            try:
                if isinstance(item, Report):
                    if item.repeated and item.sensor not in self._devices:
                        continue
                    if item.words or item.sensor in self._words.channels:
                        item, has_words = self._words.encode(item), True
                    if retained:
                        self._update_held(source, item)
                        raise Refusal("retained", "a retained reading has no known age")
                    size = len(payload) // len(items)
                    self._take_report(source, item, size, now, unix_now, newest)
                elif isinstance(item, Presence):
                    self._take_presence(source, item, now, retained)
                elif isinstance(item, Unavailable):
                    self._take_unavailable(source, item.sensor, now, retained)
                outcomes.append((item, None))
            except Refusal as refusal:
                outcomes.append((item, refusal))
            if has_words and isinstance(item, Report):
                self._words.prune(item.sensor)
        return outcomes

    def end_events(self, now: float) -> None:
        """Call it after each frame, so that a button's press lasts for only one."""
        self._words.end_events(now)

    def exclude_own_entities(self, settings: Settings) -> None:
        """Ignore what Home Assistant says of the entities that these settings give it."""
        self._table.exclude_own_entities(own_entity_topics(settings))

    def take_all_topics(self) -> None:
        """Give the first source whatever matches no filter. Call it before any message."""
        self._table.take_all_topics()

    def source_of(self, topic: str) -> Source | None:
        found = self._table.find(topic)
        return None if isinstance(found, Ignored) else found.source

    def reconnect(self, now: float) -> None:
        """Note a new connection, on which the broker sends its retained messages again."""
        if self._connected == -math.inf:
            self._adopt_restored()
        self._connected = now
        for cache in self._caches.values():
            cache.note_gap(now)

    def forget(self, sensor: str) -> None:
        """Drop an expired sensor, unless it is back already. Its name is encoded, as in events."""
        self._words.prune(name := unquote(sensor))
        if not self._sink.channels(name) and (device := self._devices.pop(name, None)):
            self._presence[device.preset].set_bridges(name, ())

    def _adopt_restored(self) -> None:
        """Learn of the sensors of an earlier run, so that wills reach them before they report."""
        sources = {source.preset: source for source in self._table.sources}
        for name, mode in self._sink.reporting_modes().items():
            self._words.restore(name, mode)
            if (origin := mode.origin) and origin.preset in sources and name not in self._devices:
                holding = Liveness.SLEEPING if origin.sleeps else Liveness.ON_CHANGE
                device = Device.of(
                    sources[origin.preset], holding if mode.max_silence else Liveness.PERIODIC
                )
                device.separate_channels = mode.separate_channels
                self._remember(name, device, origin.bridges)

    def _remember(self, name: str, device: Device, bridges: tuple[str, ...]) -> None:
        if (known := self._devices.get(name)) is not device:
            if not self._sink.channels(name):
                return
            if known:
                self._presence[known.preset].set_bridges(name, ())
            self._devices[name] = device
        self._presence[device.preset].set_bridges(name, bridges)

    def _reporting_device(self, source: ActiveSource, report: Report) -> Device:
        name, device = report.sensor, self._devices.get(report.sensor)
        if device and device.has_reported:
            if device.preset != source.preset:
                clash = f"a {device.preset} device is already called {name!r:.80}"
                raise Refusal("name_clash", f"{clash}; rename one of the two")
            return device
        if not (report.readings or report.waves or self._sink.channels(name)):
            why = next(iter(report.skipped.values()), "the message holds none")
            raise Refusal("no_reading", f"no reading has come from {name!r:.80}: {why}")
        return Device.of(source, report.liveness)  # a restored one's source may have changed

    def _take_report(
        self,
        source: ActiveSource,
        report: Report,
        size: int,
        now: float,
        unix_now: float | None,
        newest: float | None,
    ) -> None:
        name, presence = report.sensor, self._presence[source.preset]
        if report.via is not None and (cache := self._caches.get(report.via)):
            age = cache.age(report, now, unix_now, presence.is_offline(name), source.max_age)
            if age is not None:
                self._take_cached(source, report, age, now)
                raise Refusal("retained", "the bridge republished a state from its cache")

        if (
            report.words
            and report.liveness is Liveness.PERIODIC
            and not (report.readings or report.waves)
        ):
            why = next(iter(report.skipped.values()), "the message holds none")
            raise Refusal("no_reading", f"{name!r:.80} sent no usable value: {why}")
        device, bridges = self._reporting_device(source, report), presence.bridges(name, report.via)
        key = report.key
        if key is None and report.time is not None and source.payload_clock:
            key = report.time, *report.readings.items(), *report.waves
        if key is not None and now - device.keys.get(key, -math.inf) < source.max_age:
            presence.set_bridges(name, bridges)  # it may have come through a second bridge
            raise Refusal("duplicate", "the same reading came before")

        if report.void:
            report = replace(report, readings=report.with_voids(self._sink.channels(name)))
        time = now
        if report.time is not None and unix_now is not None:
            try:
                age = device.age(report.time, now, unix_now, newest)
            except Refusal:
                if device.liveness is Liveness.ON_CHANGE and report.time > device.stamp:
                    self._sink.lose(name)  # its held value is known to be out of date
                raise
            time, device.stamp = max(now - min(age, source.max_age), device.time), report.time
            if isinstance(device.clock, PayloadClock):
                report = device.clock.in_order(report.time, report)
                self.late += age > self._period

        device.separate_channels |= report.separate_channels
        mode = source.mode(report.liveness, device.separate_channels, bridges)
        if report.waves and report.rate:
            self._sink.observe_samples(name, report.waves, report.rate, time, mode, size)
            size = 0
        if report.readings or not report.waves:
            self._sink.observe(name, report.readings, time, mode, size)

        self._remember(name, device, bridges)
        if report.states:
            self._words.note_events(name, report.readings, mode)
        if mode.max_silence:
            self._note_live(name, device, report.readings)
        device.liveness, device.last_arrival, device.time = report.liveness, now, time
        if key is not None:
            device.remember_key(key, now)

    def _note_live(self, name: str, device: Device, channels: Collection[str]) -> None:
        if device.last_arrival < self._connected:
            device.live_channels.clear()
        if not device.live_channels.issuperset(channels):
            device.live_channels.update(channels)
            device.live_channels.intersection_update(self._sink.channels(name))  # some expire

    def _update_held(self, source: ActiveSource, report: Report) -> None:
        """Take a report of unknown age, but for the channels that are known to have moved on."""
        name, device = report.sensor, self._devices.get(report.sensor)
        if report.liveness is Liveness.PERIODIC or (device and device.excludes(source, report)):
            return
        live = device.live_channels if device and device.last_arrival >= self._connected else ()
        readings = without_events(report.with_voids(self._sink.channels(name)))
        if readings := {channel: readings[channel] for channel in readings if channel not in live}:
            self._sink.observe_retained(name, readings)
        if not device and report.via is not None:  # it may have been stored without its bridge
            self._remember(name, Device.of(source, report.liveness), (report.via,))
            if self._presence[source.preset].is_offline(report.via):
                self._sink.lose(name)

    def _take_cached(self, source: ActiveSource, report: Report, age: float, now: float) -> None:
        """A cached state holds for what is left of its device's life, if that is known.

        So the devices that were alive when their bridge went down come back with it.
        """
        name, presence = report.sensor, self._presence[source.preset]
        if (device := self._devices.get(name)) and not device.excludes(source, report):
            bridges = presence.bridges(name, report.via)
            mode = source.mode(report.liveness, device.separate_channels, bridges)
            left = (mode.max_silence or 0) - min(age, now - device.last_arrival)
            if left > 0 and not presence.is_offline(name):
                mode = replace(mode, max_silence=left)
                readings = without_events(report.with_voids(self._sink.channels(name)))
                self._sink.observe(name, readings, now, mode, 0)
                presence.set_bridges(name, bridges)
                return
        self._update_held(source, report)

    def _take_unavailable(
        self, source: ActiveSource, name: str, now: float, retained: bool
    ) -> None:
        device = self._devices.get(name)
        if device and device.preset != source.preset:
            return
        if retained and self._has_reported_since_connecting(name):
            raise Refusal("retained", "the state is older than the device's readings")
        if device and device.liveness is not Liveness.PERIODIC:
            # `lose` alone would be undone, with the old values, by a report in the same frame.
            voided = dict.fromkeys(self._sink.channels(name), math.nan)
            self._sink.observe(name, voided, now, self._mode(source, name, device), 0)
        self._lose(name)

    def _take_presence(
        self, source: ActiveSource, said: Presence, now: float, retained: bool
    ) -> None:
        name, presence = said.sensor, self._presence[source.preset]
        device = self._devices.get(name)
        is_ours = not device or device.preset == source.preset
        if said.online or said.asleep:
            presence.set_online(name)
            if not retained and (cache := self._caches.get(name)):
                cache.note_gap(now)
                cache.expect(now)
            # A caching bridge repeats at each start that a device is online, heard or not.
            if device and is_ours and not retained and not source.decoder.caching_bridge:
                if said.asleep:
                    device.liveness = source.source.liveness or Liveness.SLEEPING
                self._sink.observe(name, {}, now, self._mode(source, name, device), 0)
            return

        # A retained will is stale if we saw it before, or had a reading since we connected.
        seen_before = presence.is_offline(name)
        presence.set_offline(name)
        covered = [name, *presence.behind(name)]
        if retained and (seen_before or any(map(self._has_reported_since_connecting, covered))):
            raise Refusal("retained", "the will is older than the device's readings")
        if is_ours and not (device and device.liveness is Liveness.SLEEPING):
            self._sink.lose(name)
        for sensor in presence.remove_bridge(name):
            self._lose(sensor)

    def _lose(self, name: str) -> None:
        """Lose a sensor whose last report may rightly come again, and is then no duplicate."""
        self._sink.lose(name)
        if device := self._devices.get(name):
            device.keys.clear()

    def _mode(self, source: ActiveSource, name: str, device: Device) -> ReportingMode:
        bridges = self._presence[source.preset].bridges(name)
        return source.mode(device.liveness, device.separate_channels, bridges)

    def _has_reported_since_connecting(self, name: str) -> bool:
        device = self._devices.get(name)
        return bool(device and device.has_reported and device.last_arrival >= self._connected)


def _newest(items: Sequence[Decoded]) -> float | None:
    times = [item.time for item in items if isinstance(item, Report) and item.time is not None]
    return max(times, default=None)
