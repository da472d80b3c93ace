"""Hides a flagged sensor's readings from training, in a way that can be undone."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.features.availability import MaskKind, MaskOp
from iobt_edge.features.registry import Released
from iobt_edge.kernels import Indices, Readings
from iobt_edge.labels.examples import ExampleBatch

MAX_PAST_FAULTS = 1024  # that are remembered, so that a late label cannot bring their readings in


class _Hidden(NamedTuple):
    since: int
    columns: Indices
    values: Readings  # by slot and place in `columns`


class SensorMasks:
    """Works on a memory's `values`, by slot and column, which it is handed with each call."""

    def __init__(self, columns_of: Callable[[int], Indices]) -> None:
        """`columns_of` gives the columns that a sensor has now."""
        self._columns_of = columns_of
        self._hidden: dict[int, _Hidden] = {}  # by sensor
        self._faults: deque[tuple[int, float, float]] = deque(maxlen=MAX_PAST_FAULTS)
        self._last_ended = -math.inf  # the frame, of any of them

    def emptied(self) -> Self:
        """The same masks, for a memory that holds nothing yet."""
        masks = type(self)(self._columns_of)
        masks._faults.extend(self._faults)
        masks._last_ended = self._last_ended
        for sensor, hidden in self._hidden.items():
            masks._hidden[sensor] = hidden._replace(values=np.full_like(hidden.values, np.nan))
        return masks

    def cover(self, examples: ExampleBatch, slots: Indices, from_journal: bool) -> ExampleBatch:
        """Examples that are bound for `slots`, without the readings that are masked.

        For those `from_journal`, the journal has the last word on faults that have ended. If no
        mask can apply, it returns the same object.
        """
        if not self._faults and not self._hidden:
            return examples
        seqs = examples.frames.seqs
        oldest = math.inf if from_journal else min(seqs.tolist(), default=math.inf)
        if not self._hidden and oldest >= self._last_ended:
            return examples
        examples = replace(examples, frames=examples.frames.copy())
        rows = examples.frames.values
        for sensor, since, until in self._faults:
            if until > oldest:
                rows[np.ix_((since <= seqs) & (seqs < until), self._within(rows, sensor))] = np.nan
        for sensor in self._hidden:
            since, columns, hidden = self._follow_columns(sensor)
            columns, covered = columns[columns < rows.shape[1]], (seqs >= since)[:, None]
            hidden[slots] = np.nan
            hidden[slots, : len(columns)] = np.where(covered, rows[:, columns], np.nan)
            rows[:, columns] = np.where(covered, np.nan, rows[:, columns])
        return examples

    def apply(
        self, op: MaskOp, seqs: Indices, values: Readings, size: int
    ) -> tuple[Indices, Indices]:
        """Apply an operation to `values`, whose frames are `seqs`, in a memory of `size` slots.

        Returns the slots that changed, and the sensor's columns.
        """
        columns = self._within(values, op.sensor)
        before = np.isnan(values[:, columns])
        if op.kind is MaskKind.HIDE:
            hidden = np.full((size, len(columns)), np.nan, np.float32)
            hidden[: len(seqs)] = np.where((seqs >= op.seq)[:, None], values[:, columns], np.nan)
            self._hidden[op.sensor] = _Hidden(op.seq, columns, hidden)
            values[np.ix_(seqs >= op.seq, columns)] = np.nan
        elif op.kind is MaskKind.DISCARD:
            self._add_fault(op, since=self._hidden.pop(op.sensor).since)
        else:
            hidden = self._follow_columns(op.sensor).values[: len(seqs), : len(columns)]
            values[:, columns] = np.where(np.isnan(hidden), values[:, columns], hidden)
            del self._hidden[op.sensor]
            if op.kind is MaskKind.RENEW:
                self._add_fault(op, since=-math.inf)
                values[np.ix_(seqs < op.seq, columns)] = np.nan
        return np.flatnonzero((before != np.isnan(values[:, columns])).any(axis=1)), columns

    def release(self, released: Released) -> None:
        for sensor, hidden in list(self._hidden.items()):
            hidden.values[:, np.isin(hidden.columns, released.columns)] = np.nan
            if sensor in released.sensors:
                del self._hidden[sensor]
        kept = [fault for fault in self._faults if fault[0] not in released.sensors]
        self._faults = deque(kept, MAX_PAST_FAULTS)

    def _add_fault(self, ending: MaskOp, since: float) -> None:
        self._faults.append((ending.sensor, since, ending.seq))
        self._last_ended = max(self._last_ended, ending.seq)

    def _within(self, values: Readings, sensor: int) -> Indices:
        columns = self._columns_of(sensor)
        return columns[: columns.searchsorted(values.shape[1])]

    def _follow_columns(self, sensor: int) -> _Hidden:
        """A sensor's hidden readings, laid out for the columns that it has now."""
        old, columns = self._hidden[sensor], self._columns_of(sensor)
        if not np.array_equal(old.columns, columns):
            values = np.full((len(old.values), len(columns)), np.nan, np.float32)
            _, here, there = np.intersect1d(columns, old.columns, return_indices=True)
            values[:, here] = old.values[:, there]
            self._hidden[sensor] = _Hidden(old.since, columns, values)
        return self._hidden[sensor]
