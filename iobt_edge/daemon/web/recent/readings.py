"""The values that the fault detector expected of recent readings."""

from collections import deque

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.events import Check, Prediction
from iobt_edge.kernels import Readings, Reals

POINTS = 60


class ExpectedReadings:
    """Its times are on the engine's clock."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._checks: deque[tuple[float, Check]] = deque(maxlen=POINTS)
        self._last_seq = -1

    def record(self, prediction: Prediction) -> None:
        """Call it after each frame. Further calls for the same frame do nothing."""
        if prediction.seq != self._last_seq and (check := self._engine.latest_check()):
            if self._checks and (features := self._checks[-1][1].features) == check.features:
                check = check._replace(features=features)  # one list for them all
            self._checks.append((prediction.time, check))
        self._last_seq = prediction.seq

    def times(self) -> Reals:
        return np.array([time for time, _ in self._checks])

    def of(self, feature: str) -> Readings:
        """A value for each of the `times`; NaN where there was no reading, or no expectation."""
        expected = np.full(len(self._checks), np.nan, np.float32)
        if self._checks and feature in (current := self._checks[-1][1].features):
            column = current.index(feature)
            for point, (_, check) in enumerate(self._checks):
                # The column may have been added, or been another feature's, since then.
                was_there = feature in check.features[column : column + 1]
                if was_there and not np.isnan(check.seen[column]):
                    expected[point] = check.expected[column]
        return expected
