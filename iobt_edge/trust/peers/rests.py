"""Finds a channel that rests, as a light at zero does, while its peers say that it should move.

A channel is overdue when its value has not changed for longer than ever before, and its peers have
predicted another value for longer than in any earlier rest.
"""

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.trust.detector import Window
from iobt_edge.trust.peers.linear import LinearModel

AWAY = 1  # deviations between a resting value and its prediction, for a round to count as missed
MIN_ROUNDS, RECORD_FACTOR = 32, 1.5  # a bar is the first, plus the second times the record


class Rests:
    def __init__(self, registry: FeatureRegistry) -> None:
        # The rounds since its value changed, and how many of them it has missed.
        self._counts = registry.by_column(np.zeros(2, np.int64))

    def use(self, model: LinearModel) -> None:
        self._scaling = scaling = model.scaling
        missed = abs(model.fit(np.ones(len(scaling.columns), np.bool_)).held_out[:-1]) > AWAY
        totals = np.cumsum(np.stack([np.ones_like(missed), missed], axis=2), axis=0)
        changes = (scaling.past[1:] != scaling.past[:-1])[..., None]
        records = np.diff(np.maximum.accumulate(totals * changes), axis=0, prepend=0).max(axis=0)
        bars = MIN_ROUNDS + RECORD_FACTOR * model.spacing * (records - 1).clip(min=0)
        self._bars = np.where(scaling.measured[:, None], bars, np.inf)

    def add(self, recent: Window, errors: Reals, rounds: int) -> None:
        """`errors` are the linear model's in the `recent` rounds, of which some are new."""
        columns = self._scaling.columns
        resting = (recent.values[:, columns] == recent.values[-1, columns]).all(axis=0)
        added = rounds * np.column_stack([resting, errors > AWAY])
        self._counts.array[columns] = (self._counts.array[columns] + added) * resting[:, None]

    def overdue(self, sensor: int) -> int | None:
        """The first of a sensor's columns that is overdue, if any is."""
        columns = self._scaling.columns[self._overdue() & (self._scaling.owners == sensor)]
        return int(columns[0]) if len(columns) else None

    def suspects(self) -> Mask:
        return self._scaling.worst_by_sensor(self._overdue()) > 0

    def reset(self, columns: Indices | slice) -> None:
        self._counts.array[columns] = 0

    def _overdue(self) -> Mask:
        return np.asarray((self._counts.array[self._scaling.columns] > self._bars).all(axis=1))
