"""Runs the checks on each frame, and tells the tasks which features they may use.

channel checks --.
                 +--> state machine --> availability, mask operations, changes of state
detector --------'         ^
labels, operators ---------'
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from iobt_edge.events import SensorChange, SiteChange
from iobt_edge.features.availability import Availability, MaskKind, MaskOp, Stretch
from iobt_edge.features.block import FrameBlock
from iobt_edge.features.registry import NONE, FeatureRegistry, Released
from iobt_edge.features.temporal.names import is_nonlinear
from iobt_edge.journal import Entry, SensorRecord
from iobt_edge.kernels import Indices, Mask
from iobt_edge.kernels.trust.state import ABSENT, CONFIRMED, QUARANTINED, SUSPECT, TRUSTED
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch
from iobt_edge.memory.reservoir import Memory
from iobt_edge.protocol import Decision, FaultKind
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.channel_checks import ChannelChecks
from iobt_edge.trust.detector import CHECK_INTERVAL, Arrays, Detector, Diagnosis, Renaming, Tables
from iobt_edge.trust.label_evidence import LabelEvidence
from iobt_edge.trust.peers.detector import PeerDetector
from iobt_edge.trust.saving import pack, packed_bytes, unpack
from iobt_edge.trust.state import SensorStateMachine
from iobt_edge.trust.window import WindowBuffer

DETECTOR: type[Detector] = PeerDetector

MAX_PASSING_NAMES = 64  # listed as distrusted, of the sensors that left before they were trusted


class TrustMonitor:
    def __init__(
        self,
        settings: EngineSettings,
        registry: FeatureRegistry,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        registry.on_release(self._release)
        self.channel_checks = ChannelChecks(registry, settings.ranges)
        self.detector = DETECTOR(settings, registry)
        self.states = SensorStateMachine(registry, settings.never_dropped(), journal)
        self._registry, self._labels = registry, LabelEvidence(settings, registry)
        self._window = WindowBuffer(registry)
        self._block: FrameBlock | None = None  # to which the kernels are bound
        self._present = registry.by_column(False)  # a derived feature goes by its parent's
        self._availability, self._next_seq = Availability.empty(), 0
        self._described: object = None  # what that availability was made from
        self._diagnoses = registry.by_sensor(np.array(None))  # the detector's latest
        self._unfamiliar: tuple[int, ...] = ()  # as last published
        self._ops_applied = 0  # to the labelled sample, of the mask operations that are waiting
        self._axes = {"features": registry.features, "sensors": registry.sensors}
        self._nonlinear = registry.cached(
            lambda: registry.optional & np.array([*map(is_nonlinear, registry.features)], bool)
        )
        self._loaded: tuple[Arrays, int] | None = None  # and the columns that there were then

    def update(
        self, block: FrameBlock, examples: Sequence[ExampleBatch]
    ) -> tuple[list[Stretch], list[SensorChange | SiteChange]]:
        """Run a block of frames, among which each task's `examples` arrive.

        The block is cut at each check, and wherever a state or the present columns change.
        """
        if block is not self._block:
            self._block, self._count = block, self.states.counter(self.detector.levels.array, block)
            self._window.attach(block, self._present.array)
        stretches: list[Stretch] = []
        changes: list[SensorChange | SiteChange] = []
        start = 0
        while start < block.size:
            if not (first := self._next_seq) % CHECK_INTERVAL:
                self.check_if_due()
            if self.detector.unfamiliar != self._unfamiliar:
                self._unfamiliar, self._described = self.detector.unfamiliar, None
                changes.append(SiteChange(block.times.item(start), self._names(self._unfamiliar)))
            cut, is_new = self._window.add(start)
            if is_new:
                self._described = None
            cut_off = block.outage.item(start) and bool(self._registry.max_silence.any())
            while (end := self._count(start, cut)) < cut:
                self._extend(stretches, end - start, cut_off)
                changes += self._settle(block, end)
                self._extend(stretches, 1, cut_off)
                start = end + 1
            self._extend(stretches, cut - start, cut_off)
            start = cut
            for task, batch in enumerate(examples):
                if batch is not NO_EXAMPLES:
                    self.take_examples(task, batch.arriving(first, self._next_seq))
        return stretches, changes

    def check_if_due(self) -> None:
        """It can be called between frames, to spare the next frame the work."""
        if self._next_seq % CHECK_INTERVAL or not self._window.is_filled():
            return
        self._weigh_labels()
        overruled = self.states.table["overruled"].copy()
        window = self._window.take(without=np.logical_and(overruled, self.states.table["fault"]))
        before = self.detector.levels.array.copy()
        self.detector.check(window, pinned=overruled)
        levels = self.detector.levels.array
        for sensor in (levels != before).nonzero()[0].tolist():
            if levels[sensor]:
                self._diagnoses.array[sensor] = self.detector.diagnose(sensor)

    def take_examples(self, task: int, examples: ExampleBatch) -> None:
        if len(examples.targets):
            self._labels.take(task, examples, self.states.faults)

    def start_task_again(self, task: int, memory: Memory) -> None:
        """A task was rebuilt from its journal."""
        self._labels.start_again(task, memory)

    def decide(self, sensor: int, decision: Decision, note: str, time: float) -> SensorChange:
        self._labels.end_test(sensor)
        if decision is not Decision.QUARANTINE:
            self.detector.accept(sensor)
            self.channel_checks.accept(sensor)
        return self.states.decide(sensor, decision, note, self._next_seq, time)

    def relearn(self, sensor: int) -> None:
        """Forget what the checks know of a sensor, and clear any fault that they found."""
        if sensor in self.states.faults and not self.states.table["overruled"][sensor]:
            self._clear(sensor, MaskKind.DISCARD, self._next_seq, "being learned again")
        self.detector.forget(sensor)
        self.channel_checks.forget(sensor)

    def inherit(self, renaming: Renaming, record: SensorRecord | None) -> None:
        """Give a sensor's new name what is known of the old, and its state if `record` has one."""
        self.channel_checks.inherit(renaming)
        self.detector.inherit(renaming)
        if record:
            self._load_sensor(renaming.new, record, offset=0.0)

    def take_mask_ops(self) -> list[MaskOp]:
        mask_ops, self.states.mask_ops = self.states.mask_ops, []
        self._labels.apply(mask_ops[self._ops_applied :])
        self._ops_applied = 0
        return mask_ops

    def proven(self) -> Mask:
        """By sensor: it is reporting and has served probation, or it is flagged or overruled."""
        table = self.states.table
        steady = (table["state"] == TRUSTED) & ~self._registry.on_change
        return np.asarray(steady | (table["fault"] > 0) | table["overruled"])

    def confirmed_faulty(self) -> Indices:
        return np.flatnonzero(self.states.table["fault"] == CONFIRMED)

    def columns_in_use(self) -> Mask:
        """The channels that may not expire: those with a value, and a present faulty sensor's."""
        table = self.states.table
        flagged = (table["fault"] > 0) & (table["state"] != ABSENT)
        return np.asarray(self._present.array | flagged[self._registry.owners])

    def saved_bytes(self) -> int:
        return packed_bytes(self._arrays(), "features", ~self._registry.optional)

    def save_arrays(self, offset: float) -> Arrays:
        """A copy of what the checks have learned, with `offset` added to each time."""
        arrays = pack(self._arrays(), self._axes, "features", ~self._registry.optional)
        arrays["features/channel_checks"]["onset_time"] += offset
        return arrays

    def load(
        self, records: Mapping[int, SensorRecord], arrays: Arrays, seq: int, offset: float
    ) -> None:
        """Go on from the frame `seq` with what was saved, with `offset` added to each time."""
        if unpack(arrays, self._arrays(), self._axes):
            self.channel_checks.table["onset_time"] += offset
        self.channel_checks.reapply_ranges()
        self._next_seq, self._loaded = seq, (arrays, len(self._registry.features))
        for sensor, record in records.items():
            self._load_sensor(sensor, record, offset)

    def finish_loading(self) -> None:
        """Load the past of the channels that only the journal named, such as imported ones."""
        if self._loaded:
            (saved, known), self._loaded = self._loaded, None
            arrays = {k: a for k, a in self.detector.arrays().items() if k.startswith("features/")}
            unpack(saved, arrays, {"features": [""] * known + self._registry.features[known:]})

    def _load_sensor(self, sensor: int, record: SensorRecord, offset: float) -> None:
        self.states.load(sensor, record, self._next_seq, offset)
        features = self._registry.features
        if record.by_detector and record.fault and record.feature in features:
            column, kind = features.index(record.feature), record.kind or FaultKind.MISMATCH
            onset = record.onset, record.onset_time + offset
            self._diagnoses.array[sensor] = Diagnosis(column, kind, record.fault, *onset)
            self.detector.levels.array[sensor] = CONFIRMED
            self._start_test(sensor, column, record.onset)

    def _arrays(self) -> Tables:
        return {"features/channel_checks": self.channel_checks.table, **self.detector.arrays()}

    def _release(self, released: Released) -> None:
        for sensor in self.states.faults.keys() & released.sensors.tolist():
            self._clear(sensor, MaskKind.DISCARD, self._next_seq, "")
        self._labels.apply(self.states.mask_ops[self._ops_applied :])  # while it has its columns
        self._ops_applied = len(self.states.mask_ops)

    def _settle(self, block: FrameBlock, frame: int) -> list[SensorChange]:
        """Follow up the next frame, which has changed a state or a fault."""
        changes, time = [], block.times.item(frame)
        for sensor, new_fault in self.states.unsettled().items():
            if new_fault:
                self._follow_fault(sensor, block.faults[frame, sensor])
            lost = bool(block.lost[sensor])
            changes += self.states.settle(sensor, self._next_seq, time, lost, new_fault)
        return changes

    def _follow_fault(self, sensor: int, channel_fault: Any) -> None:
        """A sensor's fault has begun, ended or changed in that frame."""
        record, seq = self.states.table[sensor], self._next_seq
        if fault := self.states.faults.get(sensor):
            self._labels.end_test(sensor)
            self.states.end_fault(sensor, MaskKind.DISCARD, seq, fault.ending)
        if not record["fault"]:
            return
        if record["by_channel"]:
            diagnosis = self.channel_checks.diagnose(channel_fault)
        else:
            diagnosis = self._diagnoses.array[sensor]
        if self.states.begin_fault(sensor, diagnosis, seq).confirmed:
            self.detector.exclude(sensor, diagnosis.onset)
            if not record["by_channel"]:
                self._start_test(sensor, diagnosis.column, diagnosis.onset)

    def _start_test(self, sensor: int, column: int, onset: int) -> None:
        if channels := self.detector.channels_to_test(column):
            self._labels.start_test(sensor, channels, onset)

    def _clear(self, sensor: int, kind: MaskKind, seq: int, remark: str) -> None:
        self._labels.end_test(sensor)
        self.states.clear_fault(sensor, kind, seq, remark)

    def _weigh_labels(self) -> None:
        """Clear the sensors whose readings labels explain, and show the detector what is new."""
        for sensor in self._labels.take_explained() & self.states.faults.keys():
            self.detector.accept(sensor)
            self._clear(sensor, MaskKind.RESTORE, 0, "labels explain its readings")
        for sensor, since in self._labels.recalibrated().items():
            self.detector.forget(sensor)
            remark = "moved or recalibrated for good, so relearned from new labels"
            self._clear(sensor, MaskKind.RENEW, since, remark)
        if (
            not self._window.is_labelled()
            and (frames := self._labels.take_sample(self._next_seq)) is not None
        ):
            self.detector.teach(frames)

    def _names(self, sensors: Iterable[int]) -> tuple[str, ...]:
        return tuple(self._registry.sensors[sensor] for sensor in sensors)

    def _extend(self, stretches: list[Stretch], frames: int, cut_off: bool) -> None:
        """Add the next frames to the last stretch, or start a new one if anything has changed."""
        if not frames:
            return
        self._next_seq += frames
        known = self._availability
        described = self._registry.revision, self.states.revision, cut_off
        if described != self._described or self.detector.closest_peers is not known.closest_peers:
            self._described, self._availability = described, self._describe(cut_off)
        if stretches and self._availability is known:
            stretches[-1].frames += frames
        else:
            mask_ops = self.take_mask_ops() if self.states.mask_ops else ()
            stretches.append(Stretch(frames, self._availability, mask_ops))

    def _describe(self, cut_off: bool) -> Availability:
        registry, table, present = self._registry, self.states.table, self._present.array
        present = np.where(registry.parents == NONE, present, present[registry.parents])
        states, owners = table["state"], registry.owners.copy()
        quarantined, absent = states == QUARANTINED, states == ABSENT
        absent[np.flatnonzero(absent & (table["trusted_at"] == 0))[MAX_PASSING_NAMES:]] = False
        spared = (states == SUSPECT) & self.states.never_dropped()
        usable, clock = present & ~quarantined[owners], owners == registry.built_in
        usable &= (usable & ~clock).any()  # the clock is never judged, and never answers alone
        return Availability(
            usable=usable,
            trusted=usable & (((states == TRUSTED) | spared)[owners] | clock),
            built_in=registry.built_in,
            owners=owners,
            distrusted=self._names(np.flatnonzero(quarantined | absent)),
            quarantined=self._names(np.flatnonzero(quarantined)),
            hidden=frozenset(
                sensor for sensor, fault in self.states.faults.items() if fault.confirmed
            ),
            suspect=frozenset(np.flatnonzero((states == SUSPECT) & ~spared).tolist()),
            traffic=registry.traffic(),
            closest_peers=self.detector.closest_peers,
            from_time=registry.optional.copy(),
            nonlinear=self._nonlinear.value,
            unfamiliar=bool(self._unfamiliar),
            unconfirmed=frozenset(np.flatnonzero(registry.max_silence * cut_off).tolist()),
        )
