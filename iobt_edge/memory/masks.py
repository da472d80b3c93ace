"""Keeping an accused sensor's readings from teaching, in a way that can be undone."""

import math
from collections import deque
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.features.availability import MaskKind, MaskOp
from iobt_edge.kernels import Indices, Readings
from iobt_edge.labels.examples import ExampleBatch

REMEMBERED_FAULTS = 1024  # so that a late label cannot bring their readings in


class _Veil(NamedTuple):
    columns: Indices
    since: int
    hidden: Readings  # by slot


class SensorMasks:
    """Works on memory's `values`, by slot and column, which it is handed with each call."""

    def __init__(self) -> None:
        self._veils: dict[int, _Veil] = {}  # by sensor
        self._faults: deque[tuple[Indices, float, float]] = deque(maxlen=REMEMBERED_FAULTS)

    def emptied(self) -> Self:
        """The same veils, over a memory that holds nothing yet."""
        veils = type(self)()
        veils._faults.extend(self._faults)
        for sensor, veil in self._veils.items():
            veils._veils[sensor] = veil._replace(hidden=np.full_like(veil.hidden, np.nan))
        return veils

    def cover(self, examples: ExampleBatch, slots: Indices) -> ExampleBatch:
        """Examples that are bound for `slots`, less the readings that may not teach."""
        if not self._faults and not self._veils:
            return examples
        examples = examples[np.arange(len(examples))]
        seqs, rows = examples.frames.seqs, examples.frames.values
        oldest = seqs.min(initial=2**62)
        for columns, since, until in self._faults:
            if until > oldest:
                rows[np.ix_((since <= seqs) & (seqs < until), columns[columns < rows.shape[1]])] = (
                    np.nan
                )
        for columns, since, hidden in self._veils.values():
            columns, covered = columns[columns < rows.shape[1]], (seqs >= since)[:, None]
            hidden[slots] = np.nan
            hidden[slots, : len(columns)] = np.where(covered, rows[:, columns], np.nan)
            rows[:, columns] = np.where(covered, np.nan, rows[:, columns])
        return examples

    def obey(self, order: MaskOp, seqs: Indices, values: Readings) -> Indices:
        """Carry out an order on `values`, whose frames are `seqs`. Returns the slots changed."""
        before = np.isnan(values[:, order.columns])
        if order.ruling is MaskKind.ERASE:
            values[:, order.columns] = np.nan
        elif order.ruling is MaskKind.HIDE:
            hidden = np.where((seqs >= order.seq)[:, None], values[:, order.columns], np.nan)
            self._veils[order.sensor] = _Veil(order.columns, order.seq, hidden)
            values[np.ix_(seqs >= order.seq, order.columns)] = np.nan
        else:
            columns, since, hidden = self._veils.pop(order.sensor)
            if order.ruling is MaskKind.DISCARD:
                self._faults.append((order.columns, since, order.seq))
            else:
                values[:, columns] = np.where(np.isnan(hidden), values[:, columns], hidden)
            if order.ruling is MaskKind.RENEW:
                self._faults.append((order.columns, -math.inf, order.seq))
                values[np.ix_(seqs < order.seq, order.columns)] = np.nan
        return np.flatnonzero((before != np.isnan(values[:, order.columns])).any(axis=1))
