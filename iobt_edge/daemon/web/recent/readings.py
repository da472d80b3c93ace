"""Recent readings, with the values that the fault detector expected."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from iobt_edge.engine import Engine
from iobt_edge.events import Check

POINTS = 60


class ReadingHistory:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._checks: deque[Check] = deque(maxlen=POINTS)
        self._last_seq = -1

    def record(self, seq: int) -> None:
        """Call it after each frame. Further calls for the same frame do nothing."""
        if seq != self._last_seq and (check := self._engine.latest_check()):
            self._checks.append(check)
        self._last_seq = seq

    def first_of(self, features: Iterable[str]) -> dict[str, Any] | None:
        """The recent values of the first of these features that has readings."""
        current = self._checks[-1].features if self._checks else []
        for feature in filter(current.__contains__, features):
            column = current.index(feature)
            seen, expected = np.full((2, len(self._checks)), np.nan, np.float32)
            for point, check in enumerate(self._checks):
                # The column may have been added, or been another feature's, since then.
                if feature in check.features[column : column + 1]:
                    seen[point], expected[point] = check.seen[column], check.expected[column]
            if not np.isnan(seen).all():
                expected[np.isnan(seen)] = np.nan
                return {"channel": feature.partition(".")[2], "seen": seen, "expected": expected}
        return None
