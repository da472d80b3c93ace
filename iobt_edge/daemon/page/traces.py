"""Recent readings, beside what the other sensors led us to expect of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iobt_edge.kernels import Readings, widened
from iobt_edge.kernels.hearings import CADENCE
from iobt_edge.site import Site

POINTS = 60  # hearings


class Traces:
    """Only what was expected is kept here. The readings are in the site's history."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._expected: Readings = np.empty((POINTS, 0), np.float32)  # a ring, by hearing
        self._noted = site.history.count

    def note(self) -> None:
        """Call it at least once after each frame."""
        count = self._site.history.count
        if count != self._noted and (count - 1) % CADENCE == 0:
            self._noted, expected = count, self._site.expected()
            self._expected = widened(self._expected, len(expected), np.nan)
            self._expected[(count - 1) // CADENCE % POINTS, : len(expected)] = expected

    def of(self, choices: Sequence[Sequence[int]]) -> list[dict[str, Any] | None]:
        """For each list of columns, the trace of the first that has readings."""
        history = self._site.history
        hearings = (history.count - 1) // CADENCE - np.arange(POINTS)[::-1]
        hearings = hearings[hearings * CADENCE >= max(history.first, history.count - history.size)]
        values = history.at(hearings * CADENCE).values
        self._expected = widened(self._expected, values.shape[1], np.nan)

        def trace(column: int) -> dict[str, Any]:
            seen = values[:, column].copy()
            expected = self._expected[hearings % POINTS, column]
            expected[np.isnan(seen)] = np.nan
            channel = self._site.catalogue.features[column].partition(".")[2]
            return {"channel": channel, "seen": seen, "expected": expected}

        def has_readings(column: int) -> bool:
            return column < values.shape[1] and not np.isnan(values[:, column]).all()

        return [next(map(trace, filter(has_readings, columns)), None) for columns in choices]
