"""Recordings: CSV files of frames, streamed in blocks."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording import cells
from iobt_edge.formats.recording.table import CsvRows, Row
from iobt_edge.formats.recording.times import TimeReader
from iobt_edge.protocol import MAX_MAGNITUDE, Kind, LabelValue, Refusal, check_name, split_feature

LABEL_COLUMN = "label"
TIME_COLUMNS = ("date", "time", "timestamp", "datetime")
BLOCK_ROWS = 2048
BLOCK_CELLS = 1_000_000  # a wide file gets shorter blocks, so that memory does not grow with it
DECIMAL_MARK_ROWS = 1000  # rows in which to look for a number that shows the decimal mark

_TIME_WITH_UNIT = re.compile(rf"(?:{'|'.join(TIME_COLUMNS)}|elapsed time)\s*[(\[]\s*(.*?)\s*[)\]]")
_COMPACT_DATE = re.compile(r"^(20\d\d)([01]\d)([0-3]\d)(?=$| )")
_ACCEPTED_TIME_UNITS = ("s", "sec", "secs", "second", "seconds", "utc", "gmt")
_SPREADSHEET_DAYS = (42_000, 51_000)  # day numbers of unformatted dates from 2015 to 2039


class Block(NamedTuple):
    """Consecutive rows."""

    times: NDArray[np.float64]  # seconds, never decreasing
    values: NDArray[np.float64]  # rows by features, NaN where missing
    labels: list[LabelValue | None]


class Recording:
    """A recording whose header has been checked. Every mistake in the file raises a Refusal.

    `label` names the label column, which then has to exist. Without a time column, rows are
    `period` seconds apart. With no `kind`, the label column is skipped, whatever it holds.
    """

    def __init__(
        self,
        path: Path,
        label: str | None = None,
        kind: Kind | None = Kind.CLASSIFICATION,
        period: float = 1.0,
    ) -> None:
        self._kind = kind
        self._period = period
        self._table = CsvRows(path, known={(label or LABEL_COLUMN).lower(), *TIME_COLUMNS})
        self._line, self._names = self._table.header
        self._label = self._find_label(label)
        self._time = self._find_time()
        self._features = self._find_features()
        self._unnamed = [column for column, name in enumerate(self._names) if not name]
        self._width = max(column for column, name in enumerate(self._names) if name) + 1
        top = (cell for row in islice(self._table.rows(), DECIMAL_MARK_ROWS) for cell in row.cells)
        self._decimal_commas = cells.has_decimal_commas(top, self._table.separator)
        self.features = tuple(self._names[column] for column in self._features)
        self.has_times = bool(self._time)
        self._clock = self._new_clock()  # of the latest pass

    @property
    def progress(self) -> float:
        """Roughly the share of the file that has been read."""
        return self._table.progress

    def blocks(self, max_rows: int = BLOCK_ROWS) -> Iterator[Block]:
        if self._time:
            self._refuse_day_numbers()
        size = max(1, min(max_rows, BLOCK_CELLS // len(self.features)))
        self._clock = clock = self._new_clock()
        rows = enumerate(self._rows())
        while True:
            times: list[float] = []
            labels: list[LabelValue | None] = []
            values = np.empty((size, len(self.features)))
            for index, row in islice(rows, size):
                times.append(self._time_of(row, clock) if self._time else index * self._period)
                values[index % size] = self._readings(row)
                labels.append(self._label_of(row))
            if not times:
                return
            values = values[: len(times)]
            values[np.abs(values) > MAX_MAGNITUDE] = np.nan
            yield Block(np.array(times), values, labels)

    def as_written(self, time: float) -> datetime | float:
        """A time from `blocks` as the file gives it. Without a time column, its row's number."""
        return self._clock.as_written(time) if self._time else round(time / self._period)

    def _new_clock(self) -> TimeReader:
        return TimeReader(lambda: map(self._time_text, self._rows()), self._decimal_commas)

    def _rows(self) -> Iterator[Row]:
        """The data rows, each with a cell for every named column and nothing outside them."""
        row = None
        for row in self._table.rows():
            count = len(row.cells)
            if count < self._width or any(map(str.strip, row.cells[len(self._names) :])):
                problem = f"the header has {self._width} columns but this row has {count}"
                separator = self._table.separator
                advice = f"give every row a cell for each, with {separator!r} between them"
                raise self._table.refusal(f"{problem}; {advice}", row.line)
            for column in self._unnamed:
                if column < count and row.cells[column].strip():
                    problem = "the column has a value but no name; name it or remove it"
                    raise self._table.refusal(problem, row.line, column)
            yield row
        if row is None:
            raise self._table.refusal("there are no rows below the header", self._line)

    def _readings(self, row: Row) -> list[float]:
        try:
            return cells.read_numbers([row.cells[i] for i in self._features], self._decimal_commas)
        except ValueError:
            return [self._reading(row, column) for column in self._features]

    def _reading(self, row: Row, column: int) -> float:
        try:
            return cells.read_number(row.cells[column], self._decimal_commas)
        except ValueError as error:
            raise self._table.refusal(str(error), row.line, column) from None

    def _label_of(self, row: Row) -> LabelValue | None:
        if self._label is None or self._kind is None:
            return None
        try:
            return cells.read_label(row.cells[self._label], self._kind, self._decimal_commas)
        except ValueError as error:
            raise self._table.refusal(str(error), row.line, self._label) from None

    def _time_text(self, row: Row) -> str:
        return " ".join([row.cells[column].strip() for column in self._time]).strip()

    def _time_of(self, row: Row, clock: TimeReader) -> float:
        text = self._time_text(row)
        if "date" in self._names[self._time[0]].lower():
            text = _COMPACT_DATE.sub(r"\1-\2-\3", text)
        try:
            return clock.read(text)
        except Refusal:  # about a later line, found while working out the order of day and month
            raise
        except ValueError as error:
            raise self._table.refusal(str(error), row.line, self._time[0]) from None

    def _refuse_day_numbers(self) -> None:
        """Refuse a spreadsheet's day numbers, which would otherwise be read as seconds."""
        rows = list(islice(self._rows(), 10))
        texts = map(self._time_text, rows)
        try:
            times = np.array([cells.read_number(text, self._decimal_commas) for text in texts])
        except ValueError:
            return
        in_range = (_SPREADSHEET_DAYS[0] <= times) & (times < _SPREADSHEET_DAYS[1])
        is_date = "date" in self._names[self._time[0]].lower()
        if in_range.all() and (is_date or (times != times.round()).any()):
            problem = "these times look like a spreadsheet's day numbers"
            advice = "format the column as dates, or if they are seconds, count them from 0"
            raise self._table.refusal(f"{problem}; {advice}", rows[0].line, self._time[0])

    def _named(self, *names: str) -> list[int]:
        return [column for column, name in enumerate(self._names) if name.lower() in names]

    def _duplicate(self, first: int, second: int, of: str) -> Refusal:
        problem = f"duplicate column: column {first + 1} is {of} too; rename or remove one"
        return self._table.refusal(problem, self._line, second)

    def _find_label(self, label: str | None) -> int | None:
        columns = self._named((label or LABEL_COLUMN).lower())
        if len(columns) > 1:
            raise self._duplicate(columns[0], columns[1], "the label")
        if label and not columns:
            some = ", ".join(repr(name[:40]) for name in self._names[-8:])
            advice = f"choose the label column with --label (the header ends with {some})"
            raise self._table.refusal(f"no column is called {label!r}; {advice}", self._line)
        return columns[0] if columns else None

    def _find_time(self) -> list[int]:
        """The time columns: none, one, or a date followed by a time of day."""
        columns = [column for column in self._named(*TIME_COLUMNS) if column != self._label]
        for column, name in enumerate(self._names):
            if column != self._label and (clock := _TIME_WITH_UNIT.fullmatch(name.lower())):
                if clock[1] not in _ACCEPTED_TIME_UNITS:
                    problem = f"a time must be in seconds or a date, not in {clock[1]!r}"
                    advice = "convert the column and call it time, or remove it"
                    raise self._table.refusal(f"{problem}; {advice}", self._line, column)
                columns.append(column)
        pair = sorted(columns, key=lambda column: self._names[column].lower())
        if [self._names[column].lower() for column in pair] == ["date", "time"]:
            return pair
        if len(columns) > 1:
            raise self._duplicate(columns[0], columns[1], "the time")
        return columns

    def _find_features(self) -> list[int]:
        # A column called "label" is never a feature, even when another column is predicted.
        others = {self._label, *self._time, *self._named(LABEL_COLUMN, "")}
        columns: dict[tuple[str, str], int] = {}
        for column, name in enumerate(self._names):
            if column in others:
                continue
            sensor, channel = split_feature(name)
            try:
                check_name("the sensor", sensor)
                check_name("the channel", channel)
            except Refusal as refusal:
                raise self._table.refusal(str(refusal), self._line, column) from None
            if (first := columns.setdefault((sensor, channel), column)) != column:
                raise self._duplicate(first, column, "that feature")
        if not columns:
            raise self._table.refusal("there are no feature columns", self._line)
        return list(columns.values())
