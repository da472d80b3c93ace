"""A recording's labelled frames, held whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import blank
from iobt_edge.protocol import sensor_name, split_feature

MAX_ROWS = 2**16 - 1  # that information tables can count
BLOCKS = 4  # of time, that each class is cut into for each fold


@dataclass(frozen=True, slots=True)
class Dataset:
    features: Sequence[str]
    values: Readings  # by frame, oldest first, and feature; NaN where missing
    targets: Readings  # a class's place in `classes`, or a number
    classes: Sequence[str]  # empty for numbers
    groups: Sequence[str] = ()  # by feature: the group of a window's features that it is in, if any

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice | Indices | Mask) -> Self:
        values = np.ascontiguousarray(self.values[rows])
        return replace(self, values=values, targets=np.ascontiguousarray(self.targets[rows]))

    @property
    def sensors(self) -> list[str]:
        """By feature."""
        return [sensor_name(split_feature(feature)[0]) for feature in self.features]

    @property
    def owners(self) -> Indices:
        """By feature, a number for its sensor."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(own, len(numbers)) for own in self.sensors], np.int64)

    @property
    def serviceable(self) -> Mask:
        """The features that vary, and have at least half the readings of the fullest that does.

        A member answers only frames that hold all its features, so any other would only harm it.
        """
        varies = np.fmax.reduce(self.values) > np.fmin.reduce(self.values)
        readings = np.count_nonzero(~np.isnan(self.values), axis=0) * varies
        return np.asarray(varies & (2 * readings >= readings.max()))

    def folds(self, count: int) -> Indices:
        """By frame, its fold. Each class is dealt out in blocks of time, so every fold has some."""
        folds = np.zeros(len(self), np.int64)
        groups = self.targets * bool(self.classes)
        for turn, group in enumerate(np.unique(groups)):
            own = np.flatnonzero(groups == group)
            blocks = np.arange(len(own)) * min(BLOCKS * count, len(own)) // len(own)
            folds[own] = (turn + blocks) % count
        return folds

    def remembered(self, size: int, seed: int) -> Memory:
        """The memory that a daemon would have after these frames."""
        memory = Memory(size, bool(self.classes), np.random.default_rng(seed))
        seqs = np.arange(len(self))
        examples = ExampleBatch(
            Frames(seqs, seqs, seqs.astype(np.float64), self.values), self.targets, seqs
        )
        memory.admit(examples.only(~blank(self.values)))
        return memory
