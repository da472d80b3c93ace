"""Event logs, in which an empty cell means that the value has not changed.

The engine holds a periodic sensor's reading for a few of its intervals, and then takes the sensor
for absent. A sensor that reports on change must keep its value, so its empty cells are filled in.
"""

from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording.parsing import NO_TEXT, OTHER_WORD, Chunk
from iobt_edge.protocol import LabelValue

MIN_ROWS = 20  # of a file, from which its empty cells can show a pattern
MIN_REPORTS = 5  # of a column, from which its timing can
MAX_REPEATS = 0.1  # the share of its reports in which a log of changes may repeat a value
MIN_CHANCE_REPEATS = 7  # expected of shuffled readings. Chance gives none once in 1,000 columns
JITTER = 0.25  # of an interval, within which the next one is the same
NEARLY_ALL = 0.95  # of the rows


class Reporting(Enum):
    """When a column has a value."""

    PERIODIC = auto()  # at regular times, or in runs of rows between outages
    ON_CHANGE = auto()  # its values show that repeats were left out
    SCATTERED = auto()  # at irregular times: on change, or else readings were lost at random
    RARE = auto()  # too seldom to tell


def reporting_of(sample: Chunk, column: int) -> Reporting:
    values, codes = sample.values[:, column], sample.codes[:, column]
    rows = np.flatnonzero(~np.isnan(values) | (codes != NO_TEXT))
    if len(rows) == len(values) or len(values) < MIN_ROWS:
        return Reporting.PERIODIC
    is_scattered = 2 * np.count_nonzero(np.diff(rows) == 1) < max(len(rows) - 1, 1)
    if len(rows) < MIN_REPORTS:
        return Reporting.RARE if is_scattered else Reporting.PERIODIC
    reports = np.where(np.isnan(values), -1.0 - codes, values)[rows]
    repeats = reports[1:] == reports[:-1]
    is_state = np.isin(values[rows], (0, 1)) | (codes[rows] > OTHER_WORD)
    if is_state.all() and repeats.mean() <= MAX_REPEATS:
        return Reporting.ON_CHANGE
    if not is_scattered or _is_regular(sample.times[rows]):
        return Reporting.PERIODIC
    counts = np.unique(reports, return_counts=True)[1]
    by_chance = (counts * (counts - 1)).sum() / len(reports)
    avoids_repeats = by_chance >= MIN_CHANCE_REPEATS and repeats.sum() <= MAX_REPEATS * by_chance
    return Reporting.ON_CHANGE if avoids_repeats else Reporting.SCATTERED


def rows_are_events(sample: Chunk, columns: Sequence[int]) -> bool:
    """Whether a row was written when a sensor reported, rather than on a schedule for them all."""
    reported = (~np.isnan(sample.values) | (sample.codes != NO_TEXT))[:, columns]
    has_label = np.array([label is not None for label in sample.labels])
    return bool(
        len(reported) >= MIN_ROWS
        and (reported.any(axis=1) | has_label).mean() >= NEARLY_ALL
        and (reported.mean(axis=0) < NEARLY_ALL).all()
        and not _is_regular(np.unique(sample.times))
    )


def _is_regular(times: NDArray[np.float64]) -> bool:
    intervals = np.diff(times)
    is_same = np.isclose(intervals[1:], intervals[:-1], JITTER, 0)
    return 2 * int(is_same.sum()) >= len(is_same)


def lists_changes(labels: Sequence[LabelValue | None]) -> bool:
    """Whether a label is given only when it differs from the one before."""
    given = np.array([label for label in labels if label is not None], object)
    return len(given) > 1 and bool((given[1:] == given[:-1]).mean() <= MAX_REPEATS)


class Holder:
    """Repeats each column's last report until the next, or for `max_silence` seconds.

    A mark for a missing value is a report too, and so ends the one before it.
    """

    def __init__(self, columns: Sequence[int], max_silence: float) -> None:
        self._columns, self._max_silence = list(columns), max_silence
        self._times = np.full(len(columns), -np.inf)  # of each column's last report
        self._values = np.full(len(columns), np.nan)
        self._codes = np.zeros(len(columns), np.uint8)
        self._label: LabelValue | None = None

    def fill(self, chunk: Chunk) -> None:
        if not self._columns:
            return
        values = np.vstack([self._values, chunk.values[:, self._columns]])
        codes = np.vstack([self._codes, chunk.codes[:, self._columns]])
        times = np.vstack([self._times, np.repeat(chunk.times[:, None], len(self._columns), 1)])
        reported = ~np.isnan(values) | (codes != NO_TEXT)
        if holds_label := self._columns[-1] == chunk.values.shape[1] - 1:
            reported[1:, -1] |= np.array([label is not None for label in chunk.labels])
        latest = np.maximum.accumulate(reported * np.arange(len(values))[:, None])[1:]
        values, codes, times = (np.take_along_axis(a, latest, 0) for a in (values, codes, times))
        self._values, self._codes, self._times = values[-1], codes[-1], times[-1]
        current = chunk.times[:, None] - times <= self._max_silence
        chunk.values[:, self._columns] = np.where(current, values, np.nan)
        chunk.codes[:, self._columns] = np.where(current, codes, NO_TEXT)
        if holds_label:
            labels = np.array([self._label, *chunk.labels], object)[latest[:, -1]]
            self._label = labels[-1]
            chunk.labels[:] = np.where(current[:, -1], labels, np.array(None)).tolist()
