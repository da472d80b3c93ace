"""Cross-validating a selection method on blocks of time, with selection inside each fold."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean, median, stdev

import numpy as np

from iobt_edge.ensemble.validation import recalls
from iobt_edge.features.temporal.names import CLOCK
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.fixed_ensemble import FixedEnsemble, SubsetEnsemble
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
    """The subsets and the ensemble that were fitted without one fold."""

    data: Dataset
    rows: Indices  # of the fold
    subsets: Subsets
    fixed: FixedEnsemble
    seconds: float  # that selection took

    @cached_property
    def sensors(self) -> set[str]:
        return set(map(self.data.sensors.__getitem__, self.features)) - {CLOCK}

    @property
    def features(self) -> set[int]:
        return set().union(*self.subsets)

    @cached_property
    def answers(self) -> Reals:
        return self.fixed.predict(self.data.values[self.rows])

    def answers_without(self, lost: Collection[str]) -> Reals:
        """From the members that are left, before any refit."""
        if self.sensors.isdisjoint(lost):
            return self.answers
        return self.fixed.predict(self.data.values[self.rows], lost)

    def answers_after_worst_loss(self) -> Reals:
        each = [self.answers_without({sensor}) for sensor in sorted(self.sensors)]
        return min(each or [self.answers], key=partial(score, self.data, self.rows))


@dataclass(frozen=True)
class Fold:
    data: Dataset
    training: Mask
    rows: Indices  # held out

    def split(self, choose: Choose, seed: int) -> Split:
        training, start = self.data[self.training], time.perf_counter()
        subsets = choose(training)
        seconds = time.perf_counter() - start
        fixed = SubsetEnsemble(training, subsets, seed)
        return Split(self.data, self.rows, subsets, fixed, seconds)


@dataclass(frozen=True)
class Result:
    score: Score
    worst_loss: Score
    tolerates: int  # the least of any split
    sensors: float  # the mean
    features: float  # the mean
    seconds: float  # the median, as the first split also loads code


def folds(data: Dataset, gap: int = 0) -> Iterator[Fold]:
    """Frames within `gap` of a fold are purged from training, up to half of each class."""
    assigned, frames = data.folds(FOLDS), np.arange(len(data))
    groups = data.targets * bool(data.classes)
    for fold in np.unique(assigned):
        rows, training = np.flatnonzero(assigned == fold), assigned != fold
        after = np.searchsorted(rows, frames).clip(max=len(rows) - 1)
        distances = np.minimum(abs(rows[after] - frames), abs(rows[after - 1] - frames))
        for group in np.unique(groups[training]):
            kept = training & (groups == group)
            training[kept] = distances[kept] >= min(gap + 1, float(np.median(distances[kept])))
        yield Fold(data, training, rows)


def overlap(data: Dataset, settings: EngineSettings) -> int:
    """How many of the frames before and after one share its window's samples."""
    longest = max(windows(settings, data.features).values(), default=0)
    return max(math.ceil(longest / frame_period(settings, data.features)) - 1, 0)


def result(splits: Sequence[Split]) -> Result:
    return Result(
        scored(splits, lambda split: split.answers),
        scored(splits, Split.answers_after_worst_loss),
        min(split.fixed.tolerates for split in splits),
        fmean(len(split.sensors) for split in splits),
        fmean(len(split.features) for split in splits),
        median(split.seconds for split in splits),
    )


def scored(splits: Sequence[Split], answer: Callable[[Split], Reals]) -> Score:
    data, rows, answers = splits[0].data, [split.rows for split in splits], [*map(answer, splits)]
    by_fold = [score(data, *fold) for fold in zip(rows, answers, strict=True)]
    return Score(score(data, np.concatenate(rows), np.concatenate(answers)), by_fold)


def score(data: Dataset, rows: Indices, answers: Reals) -> float:
    """Balanced accuracy or R². A missing answer counts as wrong, or as the mean label.

    R² is against the variance of all the labels, so that a quiet fold does not look like a bad one.
    """
    if data.classes:
        return float(recalls(answers, data.targets[rows]).mean())
    labels = data.targets.astype(np.float64)
    errors = labels[rows] - np.nan_to_num(answers, nan=labels.mean())
    return float(1 - np.mean(errors**2) / labels.var()) if labels.var() else 0.0


def rare_classes(data: Dataset) -> list[str]:
    """Those with too few frames to be in every fold."""
    return [name for code, name in enumerate(data.classes) if (data.targets == code).sum() < FOLDS]


def measure(data: Dataset) -> str:
    return "balanced accuracy" if data.classes else "R²"
