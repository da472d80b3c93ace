"""Works out from a table's names and first rows what each column is for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.cells import is_clock, is_date, is_number
from iobt_edge.formats.recording.options import NO_COLUMN, ReadOptions
from iobt_edge.formats.recording.series_keys import find_keys
from iobt_edge.formats.recording.table import Table
from iobt_edge.formats.recording.times import unix_unit
from iobt_edge.protocol import Refusal

MIN_UNIX_ROWS = 10  # that must rise, for a column of any name to be taken for Unix times
SECOND_CLOCK = "a second clock"

_MIDNIGHT = re.compile(r"[ T]00:00(:00(\.0+)?)?$")
_HOUR = re.compile(r"\d\d?:\d\d|\d\d[.h][0-5]\d$")
_DAY_ALONE = re.compile(r"\S+|[^:]*[a-z]{3}[^:]*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Layout:
    time: Sequence[int]  # none, one, a date and a time of day, or a year, a month, a day and so on
    label: int | None
    keys: Sequence[int]  # in long form, the columns that say whose reading a row holds
    readings: Sequence[int]
    left_out: dict[int, str]  # with the reason

    def time_text(self, cells: Sequence[str]) -> str:
        if len(self.time) == 1:
            return cells[self.time[0]].strip()
        parts = [cells[column].strip() for column in self.time]
        if len(parts) > 2 and len(parts[0]) <= len("yyyy"):
            parts[:3] = ["{}-{:0>2}-{:0>2}".format(*parts)]
        day, *clock = parts
        if len(clock) != 1 or clock[0].isdecimal():
            clock = [":".join(part.zfill(2) for part in [*clock, "", "", ""][:3])]
        return f"{_MIDNIGHT.sub('', day)} {clock[0]}".strip()


def find_layout(table: Table, label: str, options: ReadOptions) -> Layout:
    labels = [c for c, name in enumerate(table.names) if name.casefold() == label.casefold()]
    if len(labels) > 1:
        problem = f"duplicate column: column {labels[0] + 1} is the label too; rename or remove one"
        raise table.refusal(problem, table.header_line, labels[1])
    left_out = {
        column: "--ignore"
        for column in range(len(table.names))
        if column not in labels and names.matches(heading(table, column), options.ignore)
    }
    free = [c for c in range(len(table.names)) if c not in labels and c not in left_out]
    clocks = _clocks(table, free)
    time = (
        _given(table, options.time, "--time") if options.time else _best_time(table, clocks, free)
    )
    if not options.time:
        _check_one_clock(table, clocks, free)
    for column in clocks:
        if column not in time and not names.matches(heading(table, column), options.keep):
            left_out[column] = SECOND_CLOCK
    free = [column for column in free if column not in time and column not in left_out]
    if options.series:
        keys = _given(table, options.series, "--series")
    else:
        keys = find_keys(table, free, time)
    readings = [column for column in free if column not in keys]
    return Layout(time, labels[0] if labels else None, keys, readings, left_out)


def heading(table: Table, column: int) -> str:
    """The name by which the user and the summary refer to a column."""
    return table.names[column] or f"column {column + 1}"


def no_such_column(table: Table, name: str, flag: str, among: Sequence[str]) -> Refusal:
    some = ", ".join(repr(each[:40]) for each in among[-8:])
    advice = f"choose one with {flag} (the header ends with {some})"
    return table.refusal(f"no column is called {name!r}; {advice}", table.header_line)


def _given(table: Table, wanted: Sequence[str], flag: str) -> list[int]:
    headings = [heading(table, column).casefold() for column in range(len(table.names))]
    if list(wanted) == [NO_COLUMN] and NO_COLUMN not in headings:
        return []
    for name in wanted:
        if name.casefold() not in headings:
            raise no_such_column(table, name, flag, table.names)
    return [headings.index(name.casefold()) for name in wanted]


def _clocks(table: Table, columns: Sequence[int]) -> dict[int, list[str]]:
    """The columns that could be the time, each with its cells in the sample."""
    found = {}
    for column in columns:
        name = table.names[column]
        if "." in names.stem(name) and is_number(table.sample[0][column]):
            continue  # a sensor's channel
        cells = table.column(column)
        if names.stem(name) in names.STANDARD_TIMES or _mostly(_is_moment, cells):
            found[column] = cells
        elif names.is_time(name) and _mostly(lambda cell: ":" in cell, cells):
            found[column] = cells  # in a spelling that we do not know, which is then refused
        elif "." not in name and cells and (numbers := _ordered_numbers(cells)):
            is_unix = len(set(numbers)) >= MIN_UNIX_ROWS and all(map(unix_unit, numbers))
            if is_unix or (names.is_time(name) and len(cells) == len(table.sample)):
                found[column] = cells
    return found


def _best_time(table: Table, clocks: dict[int, list[str]], free: Sequence[int]) -> list[int]:
    """The finest time wins: a date alone is better joined to a time of day, or passed over."""
    days = [column for column, cells in clocks.items() if _mostly(_is_day, cells)]
    days.sort(key=lambda column: _mostly(is_clock, clocks[column]))  # 08.05.10 could be either
    hours = [c for c, cells in clocks.items() if c not in days[:1] and _mostly(_is_hour, cells)]

    def merit(time: list[int]) -> tuple[bool, ...]:
        cells, name = clocks[time[0]], table.names[time[0]]
        is_part = len(time) == 1 and (time[0] in days or _mostly(is_clock, cells))
        is_valid = _mostly(lambda cell: _is_moment(cell) or is_number(cell), cells)
        is_complete = 2 * len(cells) > len(table.sample)
        is_absolute = is_valid and not (is_number(cells[0]) and not unix_unit(_number(cells[0])))
        is_standard = names.stem(name) in names.STANDARD_TIMES
        varies = len(time) > 1 or len(set(cells)) > 1
        return is_valid, is_complete, not is_part, len(time) > 1, is_standard, varies, is_absolute

    pairs = [[day, hour] for day in days[:1] for hour in hours[:1]]
    singles = [
        [column]
        for column, cells in clocks.items()
        if 2 * len(cells) > len(table.sample) or names.is_time(table.names[column])
    ]
    if not pairs + singles:
        parts = _date_parts(table, free, names.DATE_PARTS)
        return parts if len(parts) >= 3 and len(table.column(parts[0])[0]) == len("yyyy") else []
    best = max(pairs + singles, key=merit)
    if best == days[:1]:
        best += _date_parts(table, free, names.DATE_PARTS[3:], after=best[0])
    return best


def _date_parts(
    table: Table, free: Sequence[int], parts: Sequence[Sequence[str]], after: int | None = None
) -> list[int]:
    """The columns of whole numbers that hold these parts, up to the first part that is lacking."""
    found: list[int] = []
    for spellings in parts:
        for column in free:
            is_next = after is None or column == after + 1
            if names.stem(table.names[column]) in (spellings if is_next else spellings[:1]):
                cells = table.column(column)
                if cells and all(map(str.isdecimal, cells)):
                    found.append(after := column)
                    break
        else:
            break
    return found


def _check_one_clock(table: Table, clocks: dict[int, list[str]], free: Sequence[int]) -> None:
    """Historians can put each tag beside times of its own. A row is then not one moment."""
    columns = [column for column in free if len(clocks) > 1 and table.column(column)]
    are_pairs = len(clocks) > 1 and list(clocks) == columns[::2] and len(columns) % 2 == 0
    if are_pairs and len({tuple(cells) for cells in clocks.values()}) > 1:
        problem = "each column has times of its own, and they differ"
        advice = "export in long form or at common times, or to use one for all, give --time"
        raise table.refusal(f"{problem}; {advice}", table.header_line)


def _mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    first = cells[:9]
    return 2 * sum(map(test, first)) > len(first)


def _is_moment(cell: str) -> bool:
    return is_date(cell) or is_clock(cell)


def _is_day(cell: str) -> bool:
    day = _MIDNIGHT.sub("", cell)
    is_compact = len(day) == 8 and day.isdecimal() and day.startswith("20")
    return is_compact or (is_date(day) and ":" not in day and bool(_DAY_ALONE.fullmatch(day)))


def _is_hour(cell: str) -> bool:
    """Beside a date, a clock may also have a zone, or be written as 08.30."""
    return is_clock(cell) or (not is_date(cell) and bool(_HOUR.match(cell)))


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _ordered_numbers(cells: Sequence[str]) -> list[float] | None:
    """The cells' numbers, if nearly all their steps go the same way."""
    if not all(map(is_number, cells)):
        return None
    numbers = list(map(_number, cells))
    rises = [after > before for before, after in pairwise(numbers) if after != before]
    is_ordered = max(sum(rises), len(rises) - sum(rises)) >= 0.9 * len(rises)
    return numbers if is_ordered and (rises or len(cells) == 1) else None
