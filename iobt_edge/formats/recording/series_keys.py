"""Recognises long form, in which a row holds one sensor's readings and some columns say whose."""

import re
from collections.abc import Sequence
from itertools import pairwise

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.cells import is_number
from iobt_edge.formats.recording.table import Table
from iobt_edge.protocol import SWITCH_WORDS

MIN_ROWS = 12  # in which a column of any name must tell apart the rows that share a time

_ID = re.compile(r"([ _]id|[ _]ID|[a-z]Id|[a-z]ID|moteid)$")  # but not "humid"


def find_keys(table: Table, free: Sequence[int], time: Sequence[int]) -> list[int]:
    """The key columns among the `free` ones. There are none if the table is wide."""
    stems = {column: names.stem(table.names[column]) for column in free}
    values = [column for column in free if stems[column] in names.VALUES]
    if values and {"_field", "_measurement"} <= set(table.names):  # all else is InfluxDB's tags
        return [column for column in free if column != values[0]]
    possible = [
        c for c in free if c not in values and "." not in stems[c] and _could_be_key(table, c, time)
    ]
    if values or any(stem.startswith("payload.") for stem in stems.values()):
        known = names.SENSOR_KEYS
        if any(stems[column] != "state" for column in values):
            known = known | names.CHANNEL_KEYS | names.POSSIBLE_KEYS
        keys = [column for column in possible if stems[column] in known]
        if not keys and time and any(stems[column] != "state" for column in values):
            keys = [column for column in possible if _names_each_value(table, column)][:1]
    else:
        named = (column for column in possible if stems[column] in names.SENSOR_KEYS)
        keys = [c for c in named if _names_several_sensors(table, c)]
        keys = keys or [
            c for c in possible if _ID.search(table.names[c]) and _takes_turns(table, c)
        ]
        keys = keys if time else []
    if time and len(free) > len(keys) + 1:
        keys += _tiebreaker(table, [*time, *keys], [c for c in possible if c not in keys])
    return keys if len(keys) < len(free) else []


def _could_be_key(table: Table, column: int, time: Sequence[int]) -> bool:
    """It holds names or whole numbers, and they are neither each row's own id nor readings."""
    cells, stem = table.column(column), names.stem(table.names[column])
    if len(cells) < 0.9 * len(table.sample):
        return False
    is_row_id = stem in names.COUNTERS and len(set(cells)) == len(cells)
    if not all(map(is_number, cells)):
        return not is_row_id or len(cells) < MIN_ROWS
    if is_row_id or not all(cell.removesuffix(".0").isdecimal() for cell in cells):
        return False
    seldom_recurs = len(cells) >= MIN_ROWS and 3 * len(set(cells)) > len(cells)
    moments = {tuple(row[part] for part in time) for row in table.sample}
    shares_times = bool(time) and len(moments) < len(table.sample)
    return not seldom_recurs or shares_times or "tag" in stem or stem.endswith("id")


def _names_each_value(table: Table, column: int) -> bool:
    """Beside a column of values, a few names that change with nearly every row are series."""
    cells = table.column(column)
    if is_number(cells[0]) and not _ID.search(table.names[column]):
        return False
    changes = sum(before != after for before, after in pairwise(cells))
    is_switch = cells[0].casefold() in SWITCH_WORDS
    return not is_switch and changes >= 0.9 * len(cells) and _takes_turns(table, column)


def _names_several_sensors(table: Table, column: int) -> bool:
    """Whole numbers under a name like `sensor` are more likely its readings."""
    first = table.column(column)[0]
    if is_number(first) and not names.stem(table.names[column]).endswith("id"):
        return False
    return any(cells[column].strip() not in (first, "") for _, cells in table.rows())


def _takes_turns(table: Table, column: int) -> bool:
    """A few ids that alternate are sensors, while the id of a batch stays for many rows."""
    cells = table.column(column)
    changes = sum(before != after for before, after in pairwise(cells))
    return len(cells) >= MIN_ROWS and 3 * changes >= len(cells) >= 3 * len(set(cells))


def _tiebreaker(table: Table, taken: Sequence[int], possible: Sequence[int]) -> list[int]:
    """If rows often agree in the `taken` columns, one that tells them apart with few values."""

    def distinct(*columns: int) -> int:
        return len({tuple(cells[column] for column in columns) for cells in table.sample})

    rows, moments = len(table.sample), distinct(*taken)
    if rows < MIN_ROWS or moments > 0.75 * rows:
        return []
    for column in possible:
        has_few_values = distinct(column) <= min(2 * rows / moments, rows / 2)
        if has_few_values and distinct(column, *taken) == rows:
            return [column]
    return []
