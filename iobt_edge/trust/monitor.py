"""Runs the checks on each frame, and tells the tasks which features they may use.

channel checks --.
                 +--> state machine --> availability, mask operations, changes of state
detector --------'         ^
labels, operators ---------'
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from iobt_edge.events import SensorChange
from iobt_edge.features.availability import Availability, MaskKind, MaskOp, Stretch
from iobt_edge.features.framing import RawFrames
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.features.staleness import HeldFrames
from iobt_edge.journal import Entry, SensorRecord
from iobt_edge.kernels import Indices, Mask
from iobt_edge.kernels.trust.frames import SensorFrames
from iobt_edge.kernels.trust.state import ABSENT, CONFIRMED, QUARANTINED, SUSPECT, TRUSTED
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.protocol import Decision
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.channel_checks import ChannelChecks, CheckedFrames
from iobt_edge.trust.detector import Arrays, Detector
from iobt_edge.trust.label_evidence import LabelTracker, RecalibrationTest
from iobt_edge.trust.peer.detector import PeerResidualDetector
from iobt_edge.trust.saving import pack, unpack
from iobt_edge.trust.state import SensorStateMachine

__all__ = ["CheckedFrames", "TrustMonitor"]

DETECTOR: type[Detector] = PeerResidualDetector

LABEL_INTERVAL = 16  # frames between looks at what labels say about flagged sensors
COINCIDENCE = 64  # frames between a new class and the onset of a fault that it explains
MAX_PASSING_NAMES = 64  # listed as distrusted, of the sensors that left before they were trusted


class TrustMonitor:
    def __init__(
        self,
        settings: EngineSettings,
        registry: FeatureRegistry,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        self.channel_checks = ChannelChecks(registry, settings.ranges)
        self.detector = DETECTOR(settings, registry)
        self.states = SensorStateMachine(registry, journal)
        self._registry, self._numeric = registry, np.array(settings.numeric_tasks())
        self._labels = LabelTracker(self._numeric)
        self._tests: dict[int, RecalibrationTest] = {}  # by flagged sensor
        self._present = registry.by_column(False)
        self._availability, self._next_seq = Availability.empty(), 0
        self._revisions = -1, -1  # of the registry and the states, as of that availability
        self._axes = {
            "features": registry.features,
            "sensors": registry.sensors,
            "tasks": list(settings.tasks),
        }
        registry.on_release(self._release)

    def update(
        self,
        raw: RawFrames,
        held: HeldFrames,
        checked: CheckedFrames,
        examples: Sequence[ExampleBatch],
    ) -> tuple[list[Stretch], list[SensorChange]]:
        """Run a block of frames, among which each task's `examples` arrive.

        The block is cut wherever Python has something to decide. Kernels run the rest.
        """
        seqs, values = checked.to_learn.seqs, checked.to_learn.values
        labels = self._labels.latest_by_frame(seqs, examples)
        block = SensorFrames(
            seqs, raw.times, values, held.reported, held.alive, checked.faults, labels
        )
        present = ~np.isnan(checked.to_predict.values)
        differs = (present[1:] != present[:-1]).any(axis=1) | (raw.outage[1:] != raw.outage[:-1])
        cuts = np.append(np.flatnonzero(differs) + 1, len(seqs))
        new_until = max(map(self._labels.last_of_new_classes, range(len(examples)), examples))

        stretches: list[Stretch] = []
        changes: list[SensorChange] = []
        start = 0
        while start < len(seqs):
            seq, end = int(seqs[start]), int(cuts[cuts > start][0])
            if seq % LABEL_INTERVAL == 0:
                self._weigh_labels()
            if seq <= new_until or self.states.faults or self._labels.new_class_examples:
                end = min(end, start + LABEL_INTERVAL - seq % LABEL_INTERVAL)
            disagreed = self.detector.disagreement
            frames, changed = self._score(block.rows(start, end))
            count = len(frames.seqs)
            for task, batch in enumerate(examples):
                self.take_examples(task, batch.arriving(seq, seq + count))

            # Our own outage drops no member, so it leaves the columns as they were.
            seen = self._present.array if raw.outage[start] else present[start]
            cut_off = bool(raw.outage[start] and self._registry.max_silence.any())
            self._extend(stretches, count - 1, seen, disagreed, cut_off)
            for sensor, level_before in changed.items():
                changes += self._settle(sensor, level_before, frames, sensor in raw.lost)
            self._extend(stretches, 1, seen, self.detector.disagreement, cut_off)
            start += count
        self._next_seq = int(seqs[-1]) + 1
        return stretches, changes

    def take_examples(self, task: int, examples: ExampleBatch) -> None:
        if len(examples):
            self._labels.take(task, examples)
            for test in self._tests.values():
                test.take(task, examples)

    def recode(self, task: int, codes: Indices, class_sizes: Indices) -> None:
        """A task was rebuilt. `codes` has the new code of each old class, or -1."""
        self.detector.recode(task, codes)
        self._labels.start_again(task, class_sizes)

    def decide(
        self, sensor: int, decision: Decision, note: str, seq: int, time: float
    ) -> SensorChange:
        self._tests.pop(sensor, None)
        if decision is not Decision.QUARANTINE:
            self.detector.reset(sensor)
            self.channel_checks.reset(sensor)
        return self.states.decide(sensor, decision, note, seq, time)

    def relearn(self, sensor: int) -> None:
        """Forget what the checks know of a sensor, and clear any fault that they found."""
        if sensor in self.states.faults and not self.states.table["overruled"][sensor]:
            self._clear(sensor, MaskKind.DISCARD, self._next_seq, "being learned again")
        self.detector.forget(sensor)
        self.channel_checks.forget(sensor)

    def take_mask_ops(self) -> list[MaskOp]:
        mask_ops, self.states.mask_ops = self.states.mask_ops, []
        return mask_ops

    def proven(self) -> Mask:
        """By sensor: it is reporting and has served probation, or it is flagged or overruled."""
        table = self.states.table
        steady = (table["state"] == TRUSTED) & (self._registry.max_silence == 0)
        return np.asarray(steady | (table["fault"] > 0) | table["overruled"])

    def confirmed_faulty(self) -> Indices:
        return np.flatnonzero(self.states.table["fault"] == CONFIRMED)

    def columns_in_use(self) -> Mask:
        """The columns that may not expire: those with a value, and a present faulty sensor's."""
        table = self.states.table
        flagged = (table["fault"] > 0) & (table["state"] != ABSENT)
        return np.asarray(self._present.array | flagged[self._registry.owners])

    def saved_bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays().values())

    def save_arrays(self, offset: float) -> Arrays:
        """A copy of what the checks have learned, with `offset` added to each time."""
        self._shift_clock(arrays := pack(self._arrays(), self._axes), offset)
        return arrays

    def load(
        self, records: Mapping[int, SensorRecord], arrays: Arrays, seq: int, offset: float
    ) -> None:
        """Go on from the frame `seq` with what was saved, with `offset` added to each time."""
        if unpack(arrays, self._arrays(), self._axes):
            self._shift_clock(self._arrays(), offset)
        self.channel_checks.reapply_ranges()
        self.detector.resume(seq)
        self._next_seq = seq
        for sensor, record in records.items():
            self.states.load(sensor, record, seq, offset)
            if record.by_detector:
                self._start_test(sensor, None)

    def _arrays(self) -> Arrays:
        return {"features/channel_checks": self.channel_checks.table, **self.detector.arrays()}

    def _shift_clock(self, arrays: Arrays, offset: float) -> None:
        arrays["features/channel_checks"]["onset_time"] += offset
        self.detector.shift_clock(arrays, offset)

    def _release(self, released: Released) -> None:
        for sensor in self.states.faults.keys() & released.sensors.tolist():
            self._clear(sensor, MaskKind.DISCARD, self._next_seq, "")
        for test in self._tests.values():
            test.release(released.columns)
        self._labels.release(released.columns)

    def _score(self, frames: SensorFrames) -> tuple[SensorFrames, dict[int, int]]:
        """Run frames up to the first change. Returns those, and the sensors that have changed."""
        states, detector = self.states, self.detector
        if len(frames.seqs) > 1:
            frames = frames.rows(0, states.frames_until_change(frames, detector.interval))
        evidence = detector.score(frames, states.table)
        frames = frames.rows(0, len(evidence))
        changed = states.count(frames, evidence)
        detector.learn(frames, states.table)
        return frames, changed

    def _settle(
        self, sensor: int, level_before: int, frames: SensorFrames, lost: bool
    ) -> list[SensorChange]:
        """Follow up what the last of these frames showed of a sensor."""
        level, seq = self.states.table["fault"][sensor], int(frames.seqs[-1])
        if level > level_before:
            self._flag(sensor, frames.channel_faults[-1, sensor], seq)
        elif level < level_before == CONFIRMED:
            self._clear(sensor, MaskKind.DISCARD, seq, "its readings look right again")
        elif level < level_before:
            self._clear(sensor, MaskKind.RESTORE, seq, "the doubt has passed")
        return self.states.settle(sensor, seq, float(frames.times[-1]), lost)

    def _flag(self, sensor: int, channel_fault: Any, seq: int) -> None:
        if by_detector := not channel_fault["kind"]:
            diagnosis = self.detector.diagnose(sensor)
        else:
            diagnosis = self.channel_checks.diagnose(channel_fault)
        if sensor not in self.states.faults:
            self._start_test(sensor, None if by_detector else diagnosis.column)
        self.states.raise_fault(sensor, diagnosis, by_detector, seq)

    def _start_test(self, sensor: int, column: int | None) -> None:
        if channels := self.detector.channels_to_test(sensor, column):
            onset = int(self.states.table["onset"][sensor])
            self._tests[sensor] = RecalibrationTest(channels, onset, self._numeric)

    def _clear(self, sensor: int, kind: MaskKind, seq: int, remark: str) -> None:
        self._tests.pop(sensor, None)
        self.states.clear_fault(sensor, kind, seq, remark)

    def _weigh_labels(self) -> None:
        """Clear the sensors whose readings a new class or a new calibration explains."""
        faults, onsets = self.states.faults, self.states.table["onset"]
        examples, self._labels.new_class_examples = self._labels.new_class_examples, []
        for example in examples:
            for sensor, fault in list(faults.items()):
                if fault.by_detector and abs(onsets[sensor] - example.seq) <= COINCIDENCE:
                    self.detector.reset(sensor)
                    self._clear(sensor, MaskKind.RESTORE, 0, "a new class explains its readings")
            self.detector.accept(example)
        for sensor, test in list(self._tests.items()):
            if (since := test.passed_since()) is not None:
                slight = faults[sensor].by_detector and self.detector.shifted_slightly(sensor)
                self.detector.forget(sensor)
                remark = "moved or recalibrated for good, so relearned from new labels"
                self._clear(sensor, MaskKind.RESTORE if slight else MaskKind.RENEW, since, remark)

    def _extend(
        self, stretches: list[Stretch], frames: int, present: Mask, disagree: bool, cut_off: bool
    ) -> None:
        """Add frames to the last stretch, or start a new one if anything has changed."""
        if not frames:
            return
        known, revisions = self._availability, (self._registry.revision, self.states.revision)
        if (
            revisions != self._revisions
            or present.tobytes() != self._present.array.tobytes()
            or disagree != known.disagreement
            or cut_off != bool(known.unconfirmed)
            or self.detector.closest_peers is not known.closest_peers
        ):
            self._revisions, self._present.array[:] = revisions, present
            self._availability = self._describe(present, disagree, cut_off)
        if stretches and self._availability is known:
            stretches[-1] = stretches[-1]._replace(frames=stretches[-1].frames + frames)
        else:
            stretches.append(Stretch(frames, self._availability, self.take_mask_ops()))

    def _describe(self, present: Mask, disagree: bool, cut_off: bool) -> Availability:
        registry, table = self._registry, self.states.table
        states, owners = table["state"], registry.owners.copy()
        distrusted = (states == QUARANTINED) | (states == ABSENT)
        passing = np.flatnonzero(distrusted & (table["trusted_at"] == 0))
        distrusted[passing[MAX_PASSING_NAMES:]] = False
        return Availability(
            usable=present & (states != QUARANTINED)[owners],
            trusted=present & ((states == TRUSTED) | (states == SUSPECT))[owners],
            owners=owners,
            distrusted=tuple(registry.sensors[sensor] for sensor in np.flatnonzero(distrusted)),
            flagged=frozenset(self.states.faults),
            traffic=registry.traffic(),
            closest_peers=self.detector.closest_peers,
            disagreement=disagree,
            unconfirmed=frozenset(np.flatnonzero(registry.max_silence * cut_off).tolist()),
        )
