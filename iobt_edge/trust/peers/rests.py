"""Finds a channel that rests, as a light at zero does, while its peers say that it should move.

A channel is overdue when its value has not changed for longer than ever before, and its peers have
predicted another value for longer than in any earlier rest.
"""

import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.trust.errors import count_rests
from iobt_edge.kernels.trust.past import longest_rests
from iobt_edge.trust.peers.linear import LinearModel

AWAY = 1.0  # deviations between a resting value and its prediction, for a round to count as missed
MIN_ROUNDS, RECORD_FACTOR = 32, 1.5  # a bar is the first, plus the second times the record


class Rests:
    def __init__(self, registry: FeatureRegistry) -> None:
        # The rounds since its value changed, and how many of them it has missed.
        self._counts = registry.by_column(np.zeros(2, np.int64))

    def use(self, model: LinearModel) -> None:
        self._scaling = scaling = model.scaling
        records = np.empty((len(scaling.columns), 2), np.int64)
        longest_rests(model.past, model.fit(model.everyone).held_out, AWAY, records)
        bars = MIN_ROUNDS + RECORD_FACTOR * model.spacing * (records - 1).clip(min=0)
        self._bars = np.where(scaling.measured[:, None], bars, np.inf)

    def add(self, values: Readings, errors: Reals, rounds: int) -> bool:
        """`errors` are the linear model's in the latest `values`, of which some rounds are new.

        Says whether any channel is overdue.
        """
        columns, counts = self._scaling.columns, self._counts.array
        return count_rests(values, columns, errors, AWAY, rounds, self._bars, counts)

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
