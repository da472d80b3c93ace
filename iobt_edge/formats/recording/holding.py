"""Event logs, in which an empty cell means that the value has not changed.

The engine holds a periodic sensor's reading for a few of its intervals, and then takes the sensor
for absent. A sensor that reports on change must keep its value, so its empty cells are filled in.
"""

from collections.abc import Sequence

import numpy as np

from iobt_edge.formats.recording.parsing import NO_TEXT, OTHER_WORD, Chunk
from iobt_edge.protocol import LabelValue

MIN_ROWS = 20  # of a file, from which its empty cells can show a pattern
MIN_REPORTS = 5  # of a column, from which its timing can
MAX_REPEATS = 0.1  # the share of its reports in which a log of changes may repeat a value
JITTER = 0.25  # of an interval, within which the next one is the same


def reports_on_change(sample: Chunk, column: int) -> bool | None:
    """None if it has too few reports to tell. An outage is no sign: it interrupts runs of rows."""
    values, codes = sample.values[:, column], sample.codes[:, column]
    rows = np.flatnonzero(~np.isnan(values) | (codes != NO_TEXT))
    if len(rows) == len(values) or len(values) < MIN_ROWS:
        return False
    is_scattered = 2 * np.count_nonzero(np.diff(rows) == 1) < max(len(rows) - 1, 1)
    if len(rows) < MIN_REPORTS:
        return None if is_scattered else False
    reports = np.where(np.isnan(values), -1.0 - codes, values)[rows]
    is_state = np.isin(values[rows], (0, 1)) | (codes[rows] > OTHER_WORD)
    if is_state.all() and (reports[1:] == reports[:-1]).mean() <= MAX_REPEATS:
        return True
    intervals = np.diff(sample.times[rows])
    is_regular = np.isclose(intervals[1:], intervals[:-1], JITTER, 0).mean() >= 0.5
    return bool(is_scattered and not is_regular)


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
