"""Scoring a way to choose subsets, on blocks of time that neither choosing nor growing saw."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median, stdev

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.fixed_ensemble import FixedEnsemble
from iobt_edge.planning.strategies import Subsets
from iobt_edge.replay.windows import frame_period, windows
from iobt_edge.settings import EngineSettings

FOLDS = 5

Choose = Callable[[Dataset], Subsets]


@dataclass(frozen=True)
class Score:
    value: float  # over every frame at once, as a rare class is not in every fold
    folds: Sequence[float]

    @property
    def spread(self) -> float:
        return stdev(self.folds)


@dataclass(frozen=True)
class Split:
    """What was chosen and grown without one fold."""

    data: Dataset
    rows: Indices  # of the fold
    subsets: Subsets
    committee: FixedEnsemble
    seconds: float  # that choosing took

    @property
    def sensors(self) -> set[str]:
        return set().union(*self.committee.sensors)

    @property
    def features(self) -> set[int]:
        return set().union(*self.subsets)

    @cached_property
    def answers(self) -> Reals:
        return self.committee.predict(self.data.values[self.rows])

    def answers_without(self, lost: Collection[str]) -> Reals:
        """From the members that are left, before any regrowth."""
        if self.sensors.isdisjoint(lost):
            return self.answers
        return self.committee.predict(self.data.values[self.rows], lost)

    def answers_after_worst_loss(self) -> Reals:
        each = (self.answers_without({sensor}) for sensor in sorted(self.sensors))
        return min(
            each, key=lambda answers: score(self.data, self.rows, answers), default=self.answers
        )


@dataclass(frozen=True)
class Fold:
    data: Dataset
    taught: Mask
    rows: Indices  # held out

    def split(self, choose: Choose, seed: int) -> Split:
        taught, start = self.data[self.taught], time.perf_counter()
        subsets = choose(taught)
        seconds = time.perf_counter() - start
        return Split(self.data, self.rows, subsets, FixedEnsemble(taught, subsets, seed), seconds)


@dataclass(frozen=True)
class Result:
    score: Score
    worst_loss: Score
    tolerates: int  # the least of any split
    sensors: float  # the mean
    features: float  # the mean
    seconds: float  # the median, as the first split also loads code


def folds(data: Dataset, gap: int = 0) -> Iterator[Fold]:
    """Frames within `gap` of a fold are not taught, but each class keeps its farther half."""
    dealt, frames = data.folds(FOLDS), np.arange(len(data))
    groups = data.targets * bool(data.classes)
    for fold in np.unique(dealt):
        rows, taught = np.flatnonzero(dealt == fold), dealt != fold
        after = np.searchsorted(rows, frames).clip(max=len(rows) - 1)
        distances = np.minimum(abs(rows[after] - frames), abs(rows[after - 1] - frames))
        for group in np.unique(groups[taught]):
            own = taught & (groups == group)
            taught[own] = distances[own] >= min(gap + 1, float(np.median(distances[own])))
        yield Fold(data, taught, rows)


def overlap(data: Dataset, settings: EngineSettings) -> int:
    """How many of the frames before and after one share its window's samples."""
    longest = max(windows(settings, data.features).values(), default=0)
    return max(math.ceil(longest / frame_period(settings, data.features)) - 1, 0)


def result(splits: Sequence[Split]) -> Result:
    return Result(
        scored(splits, lambda split: split.answers),
        scored(splits, Split.answers_after_worst_loss),
        min(split.committee.tolerates for split in splits),
        fmean(len(split.sensors) for split in splits),
        fmean(len(split.features) for split in splits),
        median(split.seconds for split in splits),
    )


def scored(splits: Sequence[Split], answer: Callable[[Split], Reals]) -> Score:
    data, rows, answers = splits[0].data, [own.rows for own in splits], [*map(answer, splits)]
    return Score(
        score(data, np.concatenate(rows), np.concatenate(answers)),
        [score(data, *fold) for fold in zip(rows, answers, strict=True)],
    )


def score(data: Dataset, rows: Indices, answers: Reals) -> float:
    """Balanced accuracy, in which no answer is wrong, or R², in which it is the mean label.

    R² is against the variance of all the labels, so that a quiet fold does not look like a bad one.
    """
    if data.classes:
        truth = data.targets[rows].astype(np.int64)
        right, frames = np.bincount(truth, answers == truth), np.bincount(truth)
        return float(np.mean(right[frames > 0] / frames[frames > 0]))
    labels = data.targets.astype(np.float64)
    errors = labels[rows] - np.nan_to_num(answers, nan=labels.mean())
    return float(1 - np.mean(errors**2) / labels.var()) if labels.var() else 0.0


def rare_classes(data: Dataset) -> list[str]:
    """Those with too few frames to be in every fold."""
    return [own for place, own in enumerate(data.classes) if (data.targets == place).sum() < FOLDS]


def measure(data: Dataset) -> str:
    return "balanced accuracy" if data.classes else "R²"
