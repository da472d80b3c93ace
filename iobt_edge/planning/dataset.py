"""A recording's labelled frames, all in memory."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.folds import time_folds
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.reservoir import Memory
from iobt_edge.protocol import sensor_name, split_feature

MAX_ROWS = 2**16 - 1  # the most that a contingency table's 16-bit cells can count
BLOCKS = 4  # of time, from each class, in each fold
RESAMPLED_BLOCKS = 50  # of time: neighbouring frames are alike, so resampling draws them together


def numbered(sensors: Iterable[Hashable]) -> Indices:
    """Each sensor's number, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(sensor, len(numbers)) for sensor in sensors], np.int64)


@dataclass(frozen=True, slots=True)
class Dataset:
    features: Sequence[str]
    values: Readings  # by frame, oldest first, and feature; NaN where missing
    targets: Readings  # a class's index in `classes`, or a number
    classes: Sequence[str]  # empty for numbers
    groups: Sequence[str] = ()  # by feature: its waveform feature group, if it has one
    has_times: bool = False
    from_time: frozenset[str] = frozenset()  # features derived from a channel's past or the clock

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice | Indices | Mask) -> Self:
        values = np.ascontiguousarray(self.values[rows])
        return replace(self, values=values, targets=np.ascontiguousarray(self.targets[rows]))

    def only(self, columns: Indices) -> Self:
        """The same frames with fewer features."""
        features = [self.features[column] for column in columns]
        groups = self.groups and [self.groups[column] for column in columns]
        values = self.values.take(columns, axis=1)
        return replace(self, features=features, values=values, groups=groups)

    @property
    def is_from_time(self) -> Mask:
        return np.array([feature in self.from_time for feature in self.features], np.bool_)

    @property
    def sensors(self) -> list[str]:
        """Each feature's sensor. The clock counts as one."""
        return [sensor_name(split_feature(feature)[0]) for feature in self.features]

    @property
    def owners(self) -> Indices:
        """By feature, a number for its sensor."""
        return numbered(self.sensors)

    @property
    def usable(self) -> Mask:
        """The features that vary, and have at least half as many readings as any that varies.

        A member answers only frames that hold all its features, so any other would only harm it.
        """
        varies = np.fmax.reduce(self.values) > np.fmin.reduce(self.values)
        readings = np.count_nonzero(~np.isnan(self.values), axis=0) * varies
        return np.asarray(varies & (2 * readings >= readings.max()))

    def folds(self, count: int) -> Indices:
        """Each frame's fold. Every fold has blocks of time from every class.

        With times, a class that has a run of labels for each fold is cut only between runs.
        Otherwise a slow feature would tell which run a frame is in, and so its label.
        """
        classes = np.unique(self.targets * bool(self.classes), return_inverse=True)[1]
        by_frames = time_folds(classes, np.bincount(classes), count, BLOCKS)
        if not self.has_times:
            return by_frames
        starts = np.diff(classes, prepend=-1) != 0
        runs = np.bincount(classes[starts])
        by_runs = time_folds(classes[starts], runs, count, BLOCKS)[starts.cumsum() - 1]
        return np.where(runs[classes] >= count, by_runs, by_frames)

    def blocks(self) -> list[Indices]:
        """The rows, cut into the blocks of time that resampling draws."""
        return np.array_split(np.arange(len(self)), min(RESAMPLED_BLOCKS, len(self)))

    def examples(self) -> ExampleBatch:
        """Each frame's seq is its row."""
        seqs = np.arange(len(self))
        return ExampleBatch(Frames(seqs, seqs, seqs.astype(float), self.values), self.targets, seqs)

    def remembered(self, size: int, seed: int) -> Memory:
        """The memory that a daemon would have after these frames."""
        memory = Memory(size, bool(self.classes), np.random.default_rng(seed))
        memory.admit(self.examples())
        return memory
