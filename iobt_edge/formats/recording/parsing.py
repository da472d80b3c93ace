"""Parses rows of cells into arrays. What a word means is left until the whole column is known."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording import entities, numbers
from iobt_edge.formats.recording.cells import is_missing
from iobt_edge.formats.recording.labels import LabelReader
from iobt_edge.formats.recording.lazy_cells import LazyCells
from iobt_edge.formats.recording.timeline import Series, TimedRow
from iobt_edge.formats.states import ChannelStates, is_event
from iobt_edge.protocol import (
    MAX_MAGNITUDE,
    SWITCH_WORDS,
    LabelValue,
    Refusal,
    sensor_name,
    split_feature,
)

CHUNK_ROWS, CHUNK_CELLS = 512, 32_000  # the most that are held as text at once
MAX_WORDS = 250  # that are told apart in one column. A code is one byte
MAX_SPELLINGS = 2000  # of classes that are counted, which is far more than a task can have
NO_TEXT, MISSING, OTHER_WORD = range(3)  # the codes that every column has

Rows = Sequence[Sequence[str]]  # of cells

_MULTIPLES = ("K", "k", "Mil", "Bil")  # beside bare numbers, these are no units


class Chunk(NamedTuple):
    """Consecutive rows. The arrays have a column for each series, and a last one for the label."""

    times: NDArray[np.float64]
    values: NDArray[np.float64]  # NaN unless the cell is a number
    codes: NDArray[np.uint8]  # the place of the cell's text in its column's `words`
    labels: list[LabelValue | None]


class BadCell(Exception):
    def __init__(self, problem: str, line: int, series: Series) -> None:
        super().__init__(problem)
        self.line, self.series = line, series


class Column:
    """What the cells of one series hold. `marks` are texts that the user has called missing."""

    def __init__(self, series: Series, marks: frozenset[str]) -> None:
        self.series, self._marks = series, marks
        self.numbers = 0  # cells that hold one
        self.words = ["", "", ""]  # by code
        self.counts = Counter[int]()  # of cells, by code
        self.first_lines: dict[int, int] = {}  # by code
        self.unit: str | None = None  # of its numbers, which are converted to the first one met
        sensor, channel = split_feature(series.feature)
        is_choice = entities.is_dropdown(series.heading)
        self.is_event = is_event(series.feature)
        self.states = ChannelStates(f"{sensor_name(sensor)}.{channel}", is_choice or self.is_event)
        self._codes: dict[str, int] = {}

    @property
    def cells(self) -> int:
        """How many are not empty."""
        return self.numbers + self.counts.total()

    def is_missing(self, code: int) -> bool:
        word = self.words[code]
        return code != OTHER_WORD and (is_missing(word) or word.casefold() in self._marks)

    def parse(
        self, cells: Sequence[str], lines: Sequence[int], decimal_mark: Callable[[], str]
    ) -> tuple[Sequence[float], Sequence[int]]:
        """Each cell's number and code."""
        parsed: dict[str, tuple[float, int]] = {}
        for cell, line in zip(cells, lines, strict=True):
            if cell not in parsed:
                try:
                    parsed[cell] = self._parse(cell, line, decimal_mark)
                except Refusal:
                    raise
                except ValueError as error:
                    raise BadCell(str(error), line, self.series) from None
        values, codes = zip(*map(parsed.__getitem__, cells), strict=True)
        self.counts.update(filter(None, codes))
        for cell, _ in groupby(cell for cell in cells if parsed[cell][1]):
            if not self.is_missing(code := parsed[cell][1]):
                self.states.learn(self.words[code] or cell.strip())
        return values, codes

    def _parse(self, cell: str, line: int, decimal_mark: Callable[[], str]) -> tuple[float, int]:
        if not (text := cell.strip()):
            return math.nan, NO_TEXT
        typed = unicodedata.normalize("NFKC", text)  # without full-width digits and letters
        if (word := typed.removesuffix(".")).casefold() in SWITCH_WORDS:
            text = word
        if text not in self._codes and (quantity := numbers.split_quantity(typed)):
            digits, unit = quantity
            mark = decimal_mark() if "." in digits or "," in digits else "."
            if (number := numbers.read_digits(digits, mark)) is not None:
                number *= self._factor(unit, text)
                if abs(number) <= MAX_MAGNITUDE:
                    return number, NO_TEXT
                text = "inf"
        if text not in self._codes and len(self.words) < MAX_WORDS:
            self._codes[text] = len(self.words)
            self.words.append(text)
        code = self._codes.get(text, MISSING if is_missing(text) else OTHER_WORD)
        self.first_lines.setdefault(code, line)
        return math.nan, code

    def _factor(self, unit: str, text: str) -> float:
        """Grafana writes 950 W and 1.2 kW in one column."""
        if self.unit is None and not self.numbers:
            self.unit = unit
        known = self.unit or ""
        if (factor := numbers.conversion(unit, known)) is not None:
            return factor
        if (unit and known) or unit + known in _MULTIPLES:
            advice = "export the numbers unformatted, or leave the column out with --ignore"
            raise ValueError(f"{text[:40]!r} is in another unit than the rows above; {advice}")
        self.unit = known or unit
        return 1.0


class ChunkParser:
    def __init__(
        self,
        columns: Sequence[Column],
        label: tuple[Series, LabelReader] | None,
        decimal_mark: Callable[[], str],
    ) -> None:
        self._columns, self._label, self._decimal_mark = columns, label, decimal_mark
        self._places = np.array([column.series.cell for column in columns])
        self._is_plain = np.ones(len(columns), bool)  # no word and no unit so far
        self.rows = 0
        self.classes = Counter[LabelValue | None]()
        self.unlabelled = Counter[str]()  # cells of the label that hold a mark for none

    def chunks(self, rows: Iterable[TimedRow]) -> Iterator[Chunk]:
        size, rows = max(1, min(CHUNK_ROWS, CHUNK_CELLS // len(self._columns))), iter(rows)
        while batch := list(islice(rows, size)):
            times, lines, cells = zip(*batch, strict=True)
            values = np.full((len(batch), len(self._columns) + 1), np.nan)
            chunk = Chunk(np.array(times), values, np.zeros(values.shape, np.uint8), [])
            self._parse_readings(chunk, lines, cells)
            self._parse_labels(chunk, lines, cells)
            self.rows += len(batch)
            yield chunk

    def _parse_readings(self, chunk: Chunk, lines: Sequence[int], rows: Rows) -> None:
        """Nearly all cells are plain numbers or empty, so that is tried first, on all at once."""
        remaining = ~self._is_plain
        if not self._parse_plain(chunk, np.flatnonzero(self._is_plain), rows):
            remaining[:] = True
        if remaining.any():
            rows = [row[:] for row in rows]  # as lists, which are faster to index than LazyCells
        for n in np.flatnonzero(remaining).tolist():
            column = self._columns[n]
            if column.unit or not self._parse_plain(chunk, np.array([n]), rows):
                cells = [row[column.series.cell] for row in rows]
                parsed = column.parse(cells, lines, self._decimal_mark)
                chunk.values[:, n], chunk.codes[:, n] = parsed
                self._is_plain[n] = not (column.counts or column.unit)
        counts = (len(rows) - np.isnan(chunk.values).sum(axis=0)).tolist()
        for column, count in zip(self._columns, counts, strict=False):
            column.numbers += count

    def _parse_plain(self, chunk: Chunk, columns: NDArray[np.intp], rows: Rows) -> bool:
        """Fill in these columns, and say so, if they hold only plain numbers and empty cells."""
        if not len(columns):
            return True
        text = "|".join(_joined(rows, self._places[columns]))
        values = numbers.read_plain(text, len(rows) * len(columns), self._decimal_mark)
        if values is not None:
            chunk.values[:, columns] = values.reshape(len(rows), -1)
        return values is not None

    def _parse_labels(self, chunk: Chunk, lines: Sequence[int], rows: Rows) -> None:
        if not self._label:
            chunk.labels.extend([None] * len(rows))
            return
        series, reader = self._label
        cells = [row[series.cell] for row in rows]
        if (bare := reader.read_bare(cells)) is not None:
            chunk.values[:, -1] = bare
            chunk.labels.extend(None if math.isnan(label) else label for label in bare.tolist())
            return
        labels: dict[str, LabelValue | None] = {}
        as_numbers: dict[str, float] = {}
        for cell, count in Counter(cells).items():
            try:
                labels[cell], number = reader.read(cell)
            except ValueError as error:
                raise BadCell(str(error), lines[cells.index(cell)], series) from None
            as_numbers[cell] = math.nan if number is None else number
            if labels[cell] is None and cell.strip():
                chunk.codes[[each == cell for each in cells], -1] = MISSING
                self.unlabelled[cell.strip()[:20]] += count
        chunk.labels.extend(map(labels.__getitem__, cells))
        chunk.values[:, -1] = list(map(as_numbers.__getitem__, cells))
        if len(self.classes) < MAX_SPELLINGS:
            self.classes.update(chunk.labels)


def _joined(rows: Rows, places: NDArray[np.intp]) -> Iterable[str]:
    """Each row's cells at these places, with | between them."""
    start, stop = int(places[0]), int(places[-1]) + 1
    if len(places) == 1:
        return map(itemgetter(start), rows)
    if (np.diff(places) != 1).any():
        pick = itemgetter(*places.tolist())
        return ("|".join(pick(row[:])) for row in rows)
    return [
        row.joined(start, stop, "|") if type(row) is LazyCells else "|".join(row[start:stop])
        for row in rows
    ]
