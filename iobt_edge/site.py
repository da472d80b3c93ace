"""All that the tasks share: a site's sensors, the frames that they give, and trust in them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from iobt_edge.events import Check, Event, Progress, SensorChange, SensorStatus
from iobt_edge.features.block import FrameBlock, Step
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.expiry import Expiry
from iobt_edge.features.frames import Frames
from iobt_edge.features.framing import FrameBuilder
from iobt_edge.features.history import History
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.staleness import HoldLast
from iobt_edge.features.temporal.clock import LocalTime
from iobt_edge.features.temporal.transform import TemporalTransform
from iobt_edge.journal import Checkpoint, Entry
from iobt_edge.kernels import Indices
from iobt_edge.protocol import Refusal, ReportingMode, State, sensor_name, split_feature
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.monitor import TrustMonitor

EXPECTATION_INTERVAL = 4  # frames


class Site:
    def __init__(
        self,
        settings: EngineSettings,
        journal: Callable[[Entry], None] | None,
        local_time: LocalTime | None,
        held: Collection[str],
    ) -> None:
        on_change = {split_feature(feature)[0] for feature in held}
        registry = FeatureRegistry(settings.max_sensors, settings.max_features, on_change)
        self.registry = registry
        self.history = History(settings.history, registry)
        self.derived = DerivedFeatures(settings, registry, self.history, local_time)
        self.temporal = self.derived.transform(TemporalTransform)
        self.open_frame = self.temporal.open_frame
        self.builder = FrameBuilder(settings, registry, self.derived)
        self.expiry = Expiry(settings.period, registry)
        self.trust = TrustMonitor(settings, registry, journal)
        self._hold = HoldLast(settings.period, registry)
        self._block: FrameBlock | None = None
        self._steps: list[Step] = []  # bound to that block
        self._off = settings.switched_off()
        self._off_changes: list[SensorChange] = []
        self.notices: list[Event] = []  # that wait for the next frame

    def make_frames(self, block: FrameBlock) -> None:
        """Bridge short gaps, check each reading, and add the frames to history."""
        if block is not self._block:
            stages = self._hold, self.trust.channel_checks, self.history, self.expiry
            self._block, self._steps = block, [stage.step(block) for stage in stages]
            self._announce_off(block.times.item(0))
        self.history.number(block)
        for step in self._steps:
            step()
        if self.derived.clock:
            self.derived.clock.update(block.to_predict)

    def present_frame(self, time: float) -> Frames:
        """The latest frame, with the readings that have come since.

        This is what a label with no times is about, since its sender has just seen those readings.
        """
        version = self.open_frame.reading_version
        latest = self.history.latest() if self.history else None
        if latest is not None and latest.reading_versions.item() == version:
            return latest
        fresh = self.trust.channel_checks.only_valid(self.open_frame.readings())
        if latest is not None:
            overlap = fresh[:, : latest.values.shape[1]]
            np.copyto(overlap, latest.values, where=np.isnan(overlap))
        seqs = np.array([self.history.next_seq])
        return Frames(seqs, np.array([version]), np.array([time], float), fresh)

    def statuses(self) -> list[SensorStatus]:
        off = [SensorStatus(change, None) for change in self._off_changes]
        return self.trust.states.statuses() + off

    def sensors_without_values(self) -> set[str]:
        registry, has_value = self.registry, np.zeros(len(self.registry.sensors), np.bool_)
        if len(self.history):
            owners = registry.owners[np.flatnonzero(~np.isnan(self.history.latest().values[0]))]
            has_value[owners[owners >= 0]] = True
        silent = set(np.flatnonzero(~has_value).tolist()) - {registry.built_in}
        return {registry.sensors[sensor] for sensor in silent}

    def latest_check(self) -> Check | None:
        history, detector = self.history, self.trust.detector
        if not len(history) or (history.next_seq - 1) % EXPECTATION_INTERVAL:
            return None
        seen = history.latest().values[0]
        return Check(self.registry.features[: len(seen)], seen, detector.expected(seen))

    def progress(self) -> Progress:
        trust, registry = self.trust, self.registry
        return Progress(
            self.history.next_seq,
            self.open_frame.reading_version - self.builder.repeats,
            registry.clock,
            registry.revision + trust.states.revision,
            frozenset(registry.sensors[sensor] for sensor in trust.confirmed_faulty()),
            trust.saved_bytes() + self.temporal.saved_bytes(),
        )

    def adopt(self, features: Sequence[str]) -> Indices:
        """The column of each stored feature, or -1 if it can have none."""
        return self.derived.adopt(features, without=self._off)

    def position(self) -> Checkpoint:
        """Where the next run starts. It skips the open frame's seq, which an example may have."""
        return Checkpoint(self.history.next_seq + 1, self.open_frame.reading_version)

    def save(self, offset: float, reference: bool) -> Checkpoint:
        """With `offset` added to each time, and with the `reference` if that is wanted."""
        established, dormant, records = self.expiry.established(), self.registry.dormant, []
        optional = self.registry.optional
        for entry in self.registry.entries.values():
            if record := self.trust.states.save(entry.number, offset):
                active = {name: at for name, at in entry.columns.items() if not dormant[at]}
                record = replace(
                    record,
                    channels=[name for name, at in active.items() if not optional[at]],
                    from_time=[name for name, at in active.items() if optional[at]],
                    max_silence=entry.mode.max_silence,
                    origin=entry.mode.origin,
                    established=bool(established[list(entry.columns.values())].any()),
                )
                latest = self.builder.last_time, self.builder.listened
                records.append(self._hold.save(entry, record, *latest, offset))
        arrays = (
            {**self.trust.save_arrays(offset), **self.temporal.save(offset)} if reference else {}
        )
        return replace(self.position(), sensors=records, reference=arrays)

    def go_on_from(self, position: Checkpoint) -> None:
        """Call it before the first frame. The counters never go back."""
        self.history.first_seq = self.history.next_seq = max(position.seq, self.history.next_seq)
        self._block = None
        self.open_frame.reading_version = max(
            position.reading_version, self.open_frame.reading_version
        )

    def restore(self, saved: Checkpoint, offset: float) -> None:
        """Call it before the first frame."""
        self.go_on_from(saved)
        for record in saved.sensors or ():  # channels first, which keeps trust's tables narrow
            channels = [f"{record.name}.{name}" for name in record.channels]
            columns = self.registry.adopt(channels, without=self._off)
            self.expiry.adopt(columns[columns >= 0], record.established)
        records = {}
        for record in saved.sensors or ():
            self.adopt([f"{record.name}.{name}" for name in (*record.channels, *record.from_time)])
            if entry := self.registry.entries.get(sensor := unquote(record.name)):
                records[entry.number], held = record, record.held
                separate = bool(held and held.intervals)
                mode = ReportingMode(
                    record.max_silence, None, record.interval, separate, record.origin
                )
                self.registry.set_mode(entry, mode)
                with suppress(Refusal):
                    self.derived.add_channels(sensor, held.values if held else ())
                if record.state is not State.ABSENT:
                    self._hold.resume(entry, held, offset)
        self.trust.load(records, saved.reference, self.history.next_seq, offset)
        self.temporal.load(saved.reference, offset)

    def _announce_off(self, time: float) -> None:
        """Tell, once, of the sensors that the settings switch off."""
        if not self._off_changes:
            self._off_changes = [
                SensorChange(time, sensor_name(name), State.OFF, 0.0, "switched off")
                for name in sorted(self._off)
            ]
            self.notices += self._off_changes
