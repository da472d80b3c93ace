"""The ways to read a file as rows of text cells: by each separator, or from each sheet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from iobt_edge.formats.recording import arduino, lazy_cells, records
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.rows import Progress, Row, bad_recording
from iobt_edge.formats.recording.text import TextFile
from iobt_edge.protocol import Refusal

TOP_LINES = 100  # at the top of a file, among which the header must be
SEPARATORS = ",;\t|"

_PARQUET_MAGIC = b"PAR1"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods, and the older xls
_CELLS_BETWEEN_SPACES = (
    re.compile(r'"[^"]*"|\S+'),
    re.compile(r'"[^"]*"|\d+[-/.]\w+[-/.]\d+ \d+:\S+(?: [AP]M\b)?|\S+'),  # a date keeps its clock
    re.compile(r"\S+(?: \S+)*"),  # aligned columns, whose cells may hold single spaces
)


class Grid(NamedTuple):
    top: list[Row]
    rows_after: Callable[[int], Iterator[Row]]  # a fresh pass over the rows below a line
    separator: str = ""
    origin: str = ""  # the sheet or the encoding, if the user may want to choose another
    names: Sequence[str] = ()  # of the columns, if the format gives them


def grids_of(path: Path, options: ReadOptions, progress: Progress) -> list[Grid]:
    if not path.is_file():
        raise bad_recording(path, "not a regular file" if path.exists() else "no such file")
    try:
        with path.open("rb") as file:
            start = file.peek()
    except OSError as error:
        raise bad_recording(path, f"cannot read it: {error.strerror}") from None
    if start.startswith(_PARQUET_MAGIC):
        return [_parquet(path)]
    if start.startswith(_WORKBOOK_MAGIC):
        return _sheets(path, options.sheet)
    text = TextFile(path, options.encoding, progress)
    origin = "" if text.encoding.lower().startswith("utf") else f"{text.encoding} text"
    return [grid._replace(origin=origin) for grid in _text_grids(text)]


def _text_grids(text: TextFile) -> Iterator[Grid]:
    top = list(islice(text.lines(), TOP_LINES))
    if read := records.reader_for(top):
        names, rows = records.as_columns(partial(read, text))
        yield Grid([], lambda _: rows(), names=names)
    elif arduino.has_stamps(top):
        grids = (grid for grid in _split_grids(text, top) if grid.separator in "".join(top))
        yield from map(_with_time_column, grids)
    else:
        yield from _split_grids(text, top)


def _with_time_column(grid: Grid) -> Grid:
    return grid._replace(
        top=list(arduino.with_time_column(grid.top)),
        rows_after=lambda after: arduino.with_time_column(grid.rows_after(after)),
    )


def _split_grids(text: TextFile, top: Sequence[str]) -> Iterator[Grid]:
    start = "".join(top)
    for separator in [each for each in SEPARATORS if each in start] or SEPARATORS[0]:
        rows_at_top = _split_lines(top, partial(_split_leniently, separator=separator), 0)
        yield Grid(list(rows_at_top), partial(_csv_rows, text, separator), separator)
    for cell in _CELLS_BETWEEN_SPACES if " " in start else ():
        split = partial(_split_at_spaces, cell)
        yield Grid(list(_split_lines(top, split, 0)), partial(_spaced_rows, text, split), " ")


def _csv_rows(text: TextFile, separator: str, after: int) -> Iterator[Row]:
    lines = islice(enumerate(text.lines(), 1), after, None)
    for line, content in lines:
        if '"' not in content:  # twice as fast as the csv module
            split = str.split if len(content) < lazy_cells.MIN_LENGTH else lazy_cells.LazyCells
            yield line, split(content.rstrip("\r\n"), separator)
            continue
        record = chain([content], (more for _, more in lines))  # a quoted cell may span lines
        reader = csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            yield line, _without_formulas(next(reader))
        except csv.Error as error:
            if reader.line_num > 1 or next(lines, None):
                problem = f"not valid CSV ({error}); check its quotes"
                raise bad_recording(text.path, problem, line) from None
            yield line, [records.CUT]


def _spaced_rows(text: TextFile, split: Callable[[str], list[str]], after: int) -> Iterator[Row]:
    return _split_lines(text.lines(), split, after)


def _split_lines(
    lines: Iterable[str], split: Callable[[str], list[str]], after: int
) -> Iterator[Row]:
    return ((line, split(text)) for line, text in islice(enumerate(lines, 1), after, None))


def _split_leniently(line: str, separator: str) -> list[str]:
    """Split a line on its own, so that a stray quote in a title does no harm."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # the wrong separator leaves a wide line as one enormous cell
        return []
    return _without_formulas(cells) if '="' in line else cells


def _without_formulas(cells: list[str]) -> list[str]:
    """An export writes ="007" so that Excel leaves the text as it is."""
    return [c[2:-1] if c[:2] == '="' and c[-1] == '"' and c.count('"') == 2 else c for c in cells]


def _split_at_spaces(cell: re.Pattern[str], line: str) -> list[str]:
    return [text.strip('"') for text in cell.findall(line.removeprefix("# "))]


def _sheets(path: Path, wanted: str | None) -> list[Grid]:
    calamine = _library("python_calamine", path, "a workbook")
    try:
        with path.open("rb") as file:
            book = calamine.load_workbook(file)
        names = [name for name in book.sheet_names if wanted in (None, name)]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in names
        }
    except calamine.CalamineError as error:
        raise bad_recording(path, f"not a workbook that can be read ({error})") from None
    if not sheets:
        problem = f"no sheet is called {wanted!r}; it has {', '.join(map(repr, book.sheet_names))}"
        raise bad_recording(path, problem)

    def rows_after(name: str, after: int) -> Iterator[Row]:
        for line, values in enumerate(sheets[name][after:], after + 1):
            yield line, list(map(records.as_cell, values))

    return [
        Grid(list(islice(rows_after(name, 0), TOP_LINES)), partial(rows_after, name), "", origin)
        for name in sheets
        for origin in [f"sheet {name!r}" if len(book.sheet_names) > 1 else ""]
    ]


def _parquet(path: Path) -> Grid:
    arrow, parquet = (_library(name, path, "Parquet") for name in ("pyarrow", "pyarrow.parquet"))

    def rows() -> Iterator[list[str]]:
        """The names come first."""
        try:
            with parquet.ParquetFile(path) as file:
                yield file.schema_arrow.names
                for batch in file.iter_batches(batch_size=1024):
                    columns = (c.cast("string").fill_null("").to_pylist() for c in batch.columns)
                    yield from map(list, zip(*columns, strict=True))
        except arrow.ArrowException as error:
            raise bad_recording(path, f"not a Parquet table that can be read ({error})") from None

    def rows_after(_: int) -> Iterator[Row]:
        return enumerate(islice(rows(), 1, None), 1)

    return Grid([], rows_after, names=next(rows()))


def _library(name: str, path: Path, what: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        advice = "in the checkout, pip install '.[files]', or export the file as CSV"
        message = f"{path} is {what}, which needs {name}; {advice}"
        raise Refusal("missing_extra", message) from None
