"""Finds the header among the first rows of a file, below any title or preamble."""

from collections.abc import Collection, Sequence
from statistics import median_low
from typing import NamedTuple

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.cells import is_clock, is_date, is_missing, is_number
from iobt_edge.formats.recording.grids import Grid
from iobt_edge.formats.recording.rows import Row
from iobt_edge.protocol import SWITCH_WORDS

DATA_ROWS = 21  # the last of the first rows, which show how wide the data is
MAX_CELLS_JUDGED = 40  # of a row, so that a very wide file opens as fast as any


class _Merit(NamedTuple):
    """Of a row as the header. The fields are compared in order."""

    covers_data: bool  # it has a name for each cell of the data, but perhaps for row names
    is_split: bool  # it and the data have several cells
    by_separator: bool  # and not by spaces, which any title and many names have
    continues: bool  # the next row has several cells too, unlike the end of a preamble
    has_known_name: bool
    fits_data: bool  # the data's rows have as many cells
    words: int


def find_header(grids: Sequence[Grid], known: Collection[str]) -> tuple[Grid, Row] | None:
    """The best of all rows in all grids. `known` has the names that the user has mentioned."""
    best: tuple[_Merit, Grid, Row] | None = None
    for grid in grids:
        if grid.names:
            return grid, (0, list(grid.names))
        rows = [(line, cells) for line, cells in grid.top if filled_width(cells)]
        for place, row in enumerate(rows):
            data = rows[place + 1 :][-DATA_ROWS:] or rows[place:]
            continues = all(len(cells) > 1 for _, cells in rows[place + 1 : place + 2])
            merit = _merit(row[1], data, grid.separator, known, continues)
            is_last = 0 < place == len(rows) - 1  # then it is a footer, or the only row of data
            if merit and (not best or (merit > best[0] and not is_last)):
                best = merit, grid, row
    return best and (best[1], best[2])


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def _merit(
    cells: Sequence[str],
    data: Sequence[Row],
    separator: str,
    known: Collection[str],
    continues: bool,
) -> _Merit | None:
    judged = [cell.strip() for cell in cells[:MAX_CELLS_JUDGED]]
    words = {cell for cell in judged if _is_word(cell)}
    if not words:
        return None
    is_known = any(
        names.is_time(word) or word.lower() == names.LABEL or names.matches(word, known)
        for word in (*words, cells[-1].strip())
    )
    if not is_known and any(map(is_number, judged)):
        return None
    if any(is_date(cell) or is_clock(cell) for cell in judged):  # the slowest test comes last
        return None
    width, length = filled_width(cells), median_low(len(below) for _, below in data)
    data_width = median_low(filled_width(below) for _, below in data)
    is_split = min(width, length) > 1
    covers = is_split and width >= data_width - 1
    by_separator = is_split and separator != " "
    remarks = width > length and names.stem(cells[width - 1]) in names.REMARKS  # rows may omit it
    fits = data_width <= width <= length + remarks
    continues, is_known = is_split and continues, is_split and is_known
    return _Merit(covers, is_split, by_separator, continues, is_known, fits, len(words))


def _is_word(cell: str) -> bool:
    """Whether the cell looks more like a column's name than like a reading."""
    starts_with_letter = cell.lstrip("_#% ")[:1].isalpha()
    return starts_with_letter and not is_missing(cell) and cell.lower() not in SWITCH_WORDS
