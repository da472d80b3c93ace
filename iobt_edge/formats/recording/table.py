"""A file as a header and a stream of data rows, without what loggers and people put around them."""

import re
import unicodedata
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, starmap
from pathlib import Path

from iobt_edge.formats.recording.cells import is_clock, is_date, is_missing, is_number
from iobt_edge.formats.recording.grids import TOP_LINES, grids_of
from iobt_edge.formats.recording.header import filled_width, find_header
from iobt_edge.formats.recording.names import LABEL
from iobt_edge.formats.recording.numbers import split_quantity
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.records import CUT
from iobt_edge.formats.recording.rows import Progress, Row, bad_recording
from iobt_edge.protocol import SWITCH_WORDS, Refusal

SAMPLE_ROWS, SAMPLE_CELLS = 500, 20_000  # the most from which the layout is worked out
MAX_UNIT_ROWS = 4
MAX_FOOTER_ROWS = 12
MIN_SHORT_ROWS = 3  # in the sample, from which it is the file's habit to omit empty last cells

_SENTENCE = re.compile(r"[^\W\d]{4,}:? [^\W\d]+")
_TOTALS = re.compile(
    r"(grand )?(totals?|sum|summe|somme|gesamt|average|avg|mean|mittelwert|moyenne|median|count"
    r"|min(imum)?|max(imum)?|std|stdev)\b",
    re.IGNORECASE,
)


class Table:
    """`mentioned` has the names of columns that the user has given, which mark the header."""

    def __init__(
        self,
        path: Path,
        mentioned: Collection[str],
        options: ReadOptions,
        progress: Progress,
        label: str = LABEL,
    ) -> None:
        self.path = path
        self.skipped: dict[str, int] = {}  # kinds of row that are not data, and the first's line
        grids = grids_of(path, options, progress)
        if not (found := find_header(grids, mentioned)):
            if not any(filled_width(cells) for grid in grids for _, cells in grid.top):
                raise self.refusal("the file is empty")
            advice = "name the columns, as in time,s1.temp,label"
            raise self.refusal(f"no header in the first {TOP_LINES} lines; {advice}")
        self._grid, (self.header_line, header) = found
        self.separator, self.origin = self._grid.separator, self._grid.origin
        self._last_heading_line = self.header_line
        self.names = [_tidy(cell) for cell in header]
        self.names[0] = self.names[0].removeprefix("# ")  # as NumPy writes a header
        self._starts_with_label = self.names[0].casefold() == label.casefold()
        self.units: list[str] = []  # by column, from the row below the header
        above = {n: cells for n, cells in self._grid.top if n <= self.header_line and any(cells)}
        if len(above) > 1:
            self.skipped["text above the header"] = min(above)
        self._headings = [*above.values()]  # rows that recur where files were joined
        self._skip_unit_rows()
        first = [cells for _, cells in islice(self._below_header(), SAMPLE_ROWS // 10)]
        if _has_row_names(self.names, first):
            self.names.insert(0, "")
            self.units.insert(0, "")
        self.units += [""] * (len(self.names) - len(self.units))
        self._min_width = min(filled_width(self.names), _habitual_width(first, len(self.names)))
        self._first = first[0] if first else []
        size = max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(self.names)), MAX_FOOTER_ROWS)
        self.sample = [cells for _, cells in islice(self.rows(), size)]
        if not self.sample:
            raise self.refusal("there are no rows below the header", self.header_line)

    def rows(self) -> Iterator[Row]:
        """A fresh pass over the data rows, each with exactly one cell for each name."""
        width, waiting = len(self.names), deque[Row]()
        for row in self._below_header():
            waiting.append(row)
            if len(waiting) > MAX_FOOTER_ROWS:
                row = waiting.popleft()
                yield row if len(row[1]) == width else self._fitted(*row)
        footer: dict[str, int] = {}
        while len(waiting) > 1 and (kind := self._footer_kind(waiting[-1][1])):
            footer[kind] = waiting.pop()[0]
        self.skipped |= footer
        yield from starmap(self._fitted, waiting)

    def column(self, column: int) -> list[str]:
        """Its cells in the sample that hold something."""
        cells = (row[column].strip() for row in self.sample)
        return [cell for cell in cells if not is_missing(cell)]

    def refusal(self, problem: str, line: int | None = None, column: int | None = None) -> Refusal:
        return bad_recording(self.path, problem, line, "" if column is None else self.place(column))

    def place(self, column: int) -> str:
        name = self.names[column]
        return f"column {column + 1}" + (f" ({name[:40]!r})" if name else "")

    def _below_header(self) -> Iterator[Row]:
        headings = [[cell.strip() for cell in cells] for cells in self._headings]
        starts = {"", *(cells[0] for cells in headings)}
        for row in self._grid.rows_after(self._last_heading_line):
            line, cells = row
            first = cells[0].strip() if cells else ""
            if first[:2] == "# " and not self._is_labelled_row(cells):
                self.skipped.setdefault("comments", line)
            elif first[:4] == "$RT_":  # WinCC notes so that it stopped, or lost its connection
                self.skipped.setdefault("the logger's own events", line)
            elif first not in starts:
                yield row
            elif not filled_width(cells):
                continue
            elif [cell.strip() for cell in cells] in headings:
                self.skipped.setdefault("a repeated header", line)
            else:
                yield row

    def _is_labelled_row(self, cells: Sequence[str]) -> bool:
        """A class such as "# 1" starts like a comment, but has readings beside it."""
        is_whole = self._starts_with_label and len(cells) >= filled_width(self.names)
        return is_whole and any(is_missing(cell) or _is_reading(cell) for cell in cells[1:])

    def _skip_unit_rows(self) -> None:
        """Such rows have no number, but have text above a column of numbers or dates."""
        rows = list(islice(self._below_header(), MAX_UNIT_ROWS + 1))
        dated = (n for n, (_, cells) in enumerate(rows) if any(map(_is_number_or_date, cells)))
        valued = (n for n, (_, cells) in enumerate(rows) if any(map(_is_data, cells)))
        place = _captioned_rows([cells for _, cells in rows]) or next(chain(dated, valued), 0)
        for line, cells in () if self._grid.names else rows[:place]:
            pairs = zip(cells, rows[place][1], strict=False)
            if not any(_is_unit(cell, below) for cell, below in pairs):
                return
            self.skipped.setdefault("units", line)
            self.units = self.units or [cell.strip(" []()") for cell in cells]
            self._headings.append(cells)
            self._last_heading_line = line

    def _footer_kind(self, cells: Sequence[str]) -> str | None:
        if len(cells) < self._min_width or cells == [CUT]:
            is_totals = _TOTALS.match(cells[0].strip())
            return "totals" if is_totals else "an incomplete last row"
        for cell, first in zip(cells, self._first, strict=False):
            is_sentence = _SENTENCE.match(cell) and not is_date(cell)
            if is_date(first) and (is_sentence or not any(map(str.isdigit, cell))):
                return "totals"
            if cell.strip():
                is_totals = _TOTALS.match(cell.strip())
                return "totals" if is_totals and (_is_data(first) or not first) else None
        return None

    def _fitted(self, line: int, cells: Sequence[str]) -> Row:
        width, count = len(self.names), len(cells)
        if count < self._min_width or filled_width(cells) > width:
            problem = f"the header has {filled_width(self.names)} columns but this row has {count}"
            between = f", with {self.separator!r} between them" if self.separator else ""
            raise self.refusal(f"{problem}; give every row a cell for each{between}", line)
        return line, [*cells[:width], *[""] * (width - count)]


def _tidy(name: str) -> str:
    """Spreadsheets allow line breaks and no-break spaces in a heading."""
    return unicodedata.normalize("NFC", re.sub(r"\s*[^\S ]\s*", " ", name).strip())


def _is_data(cell: str) -> bool:
    return split_quantity(cell) is not None or _is_number_or_date(cell)


def _is_reading(cell: str) -> bool:
    return _is_data(cell) or cell.strip().lower() in SWITCH_WORDS


def _is_number_or_date(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or is_clock(cell)


def _is_unit(cell: str, below: str) -> bool:
    """Whether the cell cannot belong to the same column of data as the one below it."""
    is_reading = is_missing(cell) or cell.strip().lower() in SWITCH_WORDS
    return is_date(below) or (_is_data(below) and not is_reading)


def _captioned_rows(rows: Sequence[Sequence[str]]) -> int:
    """How many come first that have a caption, such as S/N, above row numbers, and no date."""
    place = next((n for n, cells in enumerate(rows) if any(map(is_date, cells))), 0)
    has_captions = all(cells[0].strip()[:1].isalpha() for cells in rows[:place])
    return place if place and has_captions and is_number(rows[place][0]) else 0


def _has_row_names(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """R writes a name before each row, and nothing above them in the header."""
    if len(rows) < 2 or any(len(cells) != len(names) + 1 for cells in rows[:-1]):
        return False
    firsts = [cells[0] for cells in rows]
    if len(set(firsts)) < len(firsts) or not any(cells[-1].strip() for cells in rows):
        return False
    return not any(map(is_number, firsts)) or all(map(str.isdecimal, firsts))


def _habitual_width(rows: Sequence[Sequence[str]], otherwise: int) -> int:
    counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    return min((width for width, n in counts.items() if n >= MIN_SHORT_ROWS), default=otherwise)
