"""Streaming scores, which take a block of rows at a time in constant memory."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from operator import eq
from statistics import fmean

from iobt_edge.protocol import LabelValue


class BalancedAccuracy:
    """The mean recall over classes. A missing prediction counts as wrong."""

    name = "balanced accuracy"

    def __init__(self) -> None:
        self.classes: Counter[LabelValue] = Counter()
        self._right: Counter[LabelValue] = Counter()

    def add(self, labels: Sequence[LabelValue], predictions: Sequence[LabelValue | None]) -> None:
        self.classes.update(labels)
        self._right.update(compress(labels, map(eq, labels, predictions)))

    def value(self) -> float | None:
        shares = [self._right[name] / count for name, count in self.classes.items()]
        return fmean(shares) if shares else None


class RSquared:
    """The coefficient of determination. A missing prediction counts as the mean label."""

    name = "R²"

    def __init__(self) -> None:
        self._labels = _Moments()
        self._unanswered = _Moments()
        self._squared_error = 0.0

    def add(self, labels: Sequence[LabelValue], predictions: Sequence[LabelValue | None]) -> None:
        for number, prediction in zip(map(float, labels), predictions, strict=True):
            self._labels.add(number)
            if prediction is None:
                self._unanswered.add(number)
            else:
                self._squared_error += (number - float(prediction)) ** 2

    def value(self) -> float | None:
        mean = self._labels.mean
        spread = self._labels.squares_about(mean)
        error = self._squared_error + self._unanswered.squares_about(mean)
        return 1 - error / spread if spread else None


class _Moments:
    """A running mean and variance by Welford's method, which stays accurate at a large mean."""

    def __init__(self) -> None:
        self.mean = 0.0
        self._count = 0
        self._squares = 0.0

    def add(self, number: float) -> None:
        self._count += 1
        step = number - self.mean
        self.mean += step / self._count
        self._squares += step * (number - self.mean)

    def squares_about(self, centre: float) -> float:
        return self._squares + self._count * (self.mean - centre) ** 2
