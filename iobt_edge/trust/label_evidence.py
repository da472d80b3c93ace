"""What labels say about sensors: that an odd reading is a new class, or a new calibration."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from iobt_edge.features.availability import MaskOp
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.trust.neighbours import MAX_FRAMES
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.masks import SensorMasks
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns, skill, squared_distances, standardised
from iobt_edge.settings import EngineSettings

MIN_SAMPLE = 128  # examples of each task
SAMPLE_INTERVAL = 256  # frames between samples, unless a class is new
COINCIDENCE = 64  # frames by which a new class may begin before the fault that it explains

TEST_EXAMPLES = 512  # in a recalibration test; enough time for a technician to get there first
MIN_SKILL = 0.5  # at predicting its closest peer, or the labels, that shows a channel works
REQUIRED_CREDIT = 4  # tests in a row, if it predicts only the labels, as a replay also can
MAX_DRIFT = 0.3  # of its scatter: a larger shift from the earlier examples to the later is drift


class Taught(NamedTuple):
    """A sample of the labelled frames, oldest first."""

    seqs: Indices
    values: Readings
    classes: Indices  # numbered across the tasks; a task of numbers counts as one class


class OpenFault(Protocol):
    @property
    def onset(self) -> int: ...
    @property
    def found_at(self) -> int: ...
    @property
    def by_detector(self) -> bool: ...


class LabelEvidence:
    """Keeps a class-balanced sample of the labelled frames, and finds the faults they explain."""

    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        self._numeric, self._rng = np.array(settings.numeric_tasks()), np.random.default_rng(0)
        size = max(MAX_FRAMES // len(self._numeric), MIN_SAMPLE)
        self._memories = [
            Memory(size, not numeric, self._rng, SensorMasks(registry.columns_of))
            for numeric in self._numeric
        ]
        self._registry = registry
        self._explained = set[int]()
        self._tests: dict[int, RecalibrationTest] = {}  # by sensor
        self._sample_due: float | None = None  # the frame from which, if there is anything new
        self._sampled_at = -np.inf
        registry.on_release(self._release)

    def take(self, task: int, examples: ExampleBatch, faults: Mapping[int, OpenFault]) -> None:
        memory = self._memories[task]
        if faults:
            self._explain(examples, memory, faults)
        met = memory.classes_met
        memory.admit(examples, width=self._registry.channels_end)  # trust reads nothing derived
        is_new = memory.classification and memory.classes_met != met
        soon = is_new or self._explained or self._sample_due == -np.inf
        self._sample_due = -np.inf if soon else self._sampled_at + SAMPLE_INTERVAL
        for test in self._tests.values():
            test.take(task, examples)

    def take_explained(self) -> set[int]:
        explained, self._explained = self._explained, set()
        return explained

    def take_sample(self, seq: int) -> Taught | None:
        """The labelled frames of all tasks, if they have changed enough."""
        if self._sample_due is None or seq < self._sample_due:
            return None
        self._sample_due, self._sampled_at, width = None, seq, self._registry.channels_end
        parts = [memory.examples() for memory in self._memories]
        seqs = np.concatenate([part.frames.seqs for part in parts])
        places = np.unique(seqs, return_index=True)[1]
        places = places[:: -(-len(places) // MAX_FRAMES) or 1]
        values = [pad_columns(part.frames.values, width, np.nan)[:, :width] for part in parts]
        stacked = np.vstack(values) if len(values) > 1 else values[0]
        classes = [
            task + len(parts) * (part.targets * (not self._numeric[task])).astype(np.int64)
            for task, part in enumerate(parts)
        ]
        return Taught(seqs[places], stacked[places], np.concatenate(classes)[places])

    def start_again(self, task: int, memory: Memory) -> None:
        self._memories[task] = self._memories[task].emptied(self._rng)
        self._memories[task].admit(memory.examples(), True, self._registry.channels_end)
        self._sample_due = -np.inf
        for test in self._tests.values():
            test.start_again(task)

    def apply(self, mask_ops: Sequence[MaskOp]) -> None:
        for op in mask_ops:
            if any([memory.apply(op) for memory in self._memories]):  # noqa: C419 (all must run)
                self._sample_due = -np.inf

    def start_test(self, sensor: int, channels: Sequence["TestedChannel"], onset: int) -> None:
        self._tests[sensor] = RecalibrationTest(channels, onset, self._numeric)

    def end_test(self, sensor: int) -> None:
        self._tests.pop(sensor, None)
        self._explained.discard(sensor)

    def recalibrated(self) -> dict[int, int]:
        """The sensors that have passed their tests, each with the frame since which it works."""
        passed = {sensor: test.passed_since() for sensor, test in self._tests.items()}
        return {sensor: since for sensor, since in passed.items() if since is not None}

    def _explain(
        self, examples: ExampleBatch, memory: Memory, faults: Mapping[int, OpenFault]
    ) -> None:
        """The detector's fault is explained by a new class, or by labels for its evidence."""
        seqs, new = examples.frames.seqs, np.zeros(len(examples), np.bool_)
        if memory.classification:
            codes = examples.targets.astype(np.int64)
            new = pad_columns(memory.class_sizes(), codes.max() + 1, 0)[codes] == 0
        for sensor, fault in faults.items():
            evidence = (fault.onset <= seqs) & (seqs < fault.found_at)
            if fault.by_detector and (evidence | (new & (seqs >= fault.onset - COINCIDENCE))).any():
                self._explained.add(sensor)

    def _release(self, released: Released) -> None:
        for test in self._tests.values():
            test.release(released.columns)
        for memory in self._memories:
            memory.apply(released)


class TestedChannel(NamedTuple):
    column: int
    peer: int  # the column of another sensor that it used to follow most closely
    uncorrelated: bool  # it followed none, so being steady is all that can be asked


class RecalibrationTest:
    """Tests whether a flagged sensor was only moved or recalibrated, on its labelled readings."""

    def __init__(self, channels: Sequence[TestedChannel], onset: int, numeric: Mask) -> None:
        self._channels, self._onset, self._numeric = channels, onset, numeric
        self._columns = np.array([(channel.column, channel.peer) for channel in channels]).ravel()
        self._rows = [np.empty((0, 2 + len(self._columns))) for _ in numeric]  # by task
        self._gone = np.zeros(len(self._columns), np.bool_)
        self._credit = [0] * len(numeric)

    def take(self, task: int, examples: ExampleBatch) -> None:
        frames = examples.frames
        values = pad_columns(frames.values, self._columns.max() + 1, np.nan)[:, self._columns]
        values[:, self._gone] = np.nan
        rows = np.column_stack([frames.seqs, examples.targets, values])
        rows = rows[(frames.seqs >= self._onset) & ~np.isnan(values[:, 0])]
        self._rows[task] = np.concatenate([self._rows[task], rows])[-2 * TEST_EXAMPLES :]

    def start_again(self, task: int) -> None:
        """Drop a task's examples, since their labels may have been taken back."""
        self._rows[task], self._credit[task] = self._rows[task][:0], 0

    def release(self, columns: Indices) -> None:
        """Go on without these columns, which may become another feature's."""
        self._gone |= np.isin(self._columns, columns)

    def passed_since(self) -> int | None:
        """The frame since which every tested channel has worked, if enough examples show that."""
        for task, rows in enumerate(self._rows):
            if len(rows) >= TEST_EXAMPLES:
                self._rows[task] = rows[len(rows) // 2 :]
                pairs = np.split(rows[:, 2:], len(self._channels), axis=1)
                credit = min(
                    _credit(pair, rows[:, 1], self._numeric[task], channel.uncorrelated)
                    for pair, channel in zip(pairs, self._channels, strict=True)
                )
                self._credit[task] = credit and self._credit[task] + credit
                if self._credit[task] >= REQUIRED_CREDIT:
                    return int(rows[:, 0].min())
        return None


def _credit(channel_and_peer: Reals, targets: Reals, numeric: bool, uncorrelated: bool) -> int:
    """How well a channel's earlier readings explain its later ones, by nearest neighbour.

    After a move or a new calibration they do. Noise and replay explain nothing, and drift moves on.
    """
    standard, half = standardised(np.column_stack([channel_and_peer, targets])), len(targets) // 2
    channel, peer = standard[:, :1], standard[:, 1]
    situations = standard[:, 1:] * np.array([1, 1 if numeric else 100], np.float32)
    alike = squared_distances(situations[half:], situations[:half]).argmin(axis=1)
    shifts = channel[half:] - channel[alike]
    if not channel[half:].std() > 0 or abs(shifts.mean()) > MAX_DRIFT * shifts.std() + 0.03:
        return 0
    nearest = squared_distances(channel[half:], channel[:half]).argmin(axis=1)
    if uncorrelated or (peer[half:].any() and skill(peer[nearest], peer[half:], True) >= MIN_SKILL):
        return REQUIRED_CREDIT
    return int(skill(targets[nearest], targets[half:], numeric) >= MIN_SKILL)
