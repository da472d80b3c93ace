"""Recognises long form, in which a row holds one sensor's readings and some columns say whose."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from operator import itemgetter

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.cells import is_number
from iobt_edge.formats.recording.options import NO_COLUMN
from iobt_edge.formats.recording.table import Table
from iobt_edge.protocol import SWITCH_WORDS

MIN_ROWS = 12  # in which a column of any name must tell apart the rows that share a time
IN_ORDER = 0.8  # the share of keys that follow their usual predecessor. Some rows get lost
DISTINCT = 0.95  # the share of rows that must differ. Some rows get written twice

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
    if all(_may_be_readings(table, column) for column in keys):
        keys = keys if keys and _numbers_are_keys(table, keys, time, values) else []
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


def _may_be_readings(table: Table, column: int) -> bool:
    """It holds numbers, and its name is not one that only a key has, such as `tag` or `node_id`."""
    stem = names.stem(table.names[column])
    is_only_key = stem in names.SENSOR_KEYS and ("tag" in stem or stem.endswith("id"))
    return not is_only_key and all(map(is_number, table.column(column)))


def _numbers_are_keys(
    table: Table, columns: Sequence[int], time: Sequence[int], values: Sequence[int]
) -> bool:
    """The order of the rows must show it, as `channel` or `signal` may as well be a reading."""
    keys = list(map(itemgetter(*columns), table.sample))
    if _go_round(keys) or (time and _share_times(table, columns, time)):
        return True
    name = table.names[columns[0]]
    is_called_key = bool(_ID.search(name)) or names.stem(name) in names.SENSOR_KEYS
    has_own_ranges = any(_have_own_ranges(keys, [row[c] for row in table.sample]) for c in values)
    if _takes_turns(table, columns[0]) and (is_called_key or has_own_ranges):
        problem = "its numbers may be readings, or may say whose reading a row holds"
        advice = f"give --series {NO_COLUMN} or --series {name!r}"
        raise table.refusal(f"{problem}; {advice}", table.header_line, columns[0])
    return False


def _go_round(keys: Sequence[Hashable]) -> bool:
    """Whether they recur in a fixed order, as when a logger polls its channels."""
    successors = dict(reversed([pair for pair, _ in Counter(pairwise(keys)).most_common()]))
    in_order = sum(successors[key] == after != key for key, after in pairwise(keys))
    return len(keys) >= 2 * len(set(keys)) and in_order >= IN_ORDER * (len(keys) - 1)


def _share_times(table: Table, columns: Sequence[int], time: Sequence[int]) -> bool:
    """Whether the sample's times recur with other keys, and hardly ever with the same."""
    moment_of, key_of = itemgetter(*time), itemgetter(*columns)
    pairs = {(moment_of(cells), key_of(cells)) for cells in table.sample}
    if len(pairs) < DISTINCT * len(table.sample):
        return False
    keys = dict(pairs)
    if len(set(keys.values())) > 1 or len(keys) < len(pairs):
        return len(keys) < DISTINCT * len(pairs)
    rows = (cells for _, cells in table.rows())  # the first series may fill the sample
    return any(keys.get(moment_of(cells), key_of(cells)) != key_of(cells) for cells in rows)


def _have_own_ranges(keys: Sequence[Hashable], cells: Sequence[str]) -> bool:
    """Whether the values of one key all lie below those of another."""
    groups = defaultdict[Hashable, list[float]](list)
    for key, cell in zip(keys, cells, strict=True):
        if is_number(cell):
            groups[key].append(float(cell.replace(",", ".")))
    large = [group for group in groups.values() if len(group) >= MIN_ROWS]
    return bool(large) and min(map(max, large)) < max(map(min, large))


def _names_each_value(table: Table, column: int) -> bool:
    """Beside a column of values, a few names that change with nearly every row are series."""
    cells = table.column(column)
    if is_number(cells[0]):
        return bool(_ID.search(table.names[column])) and _takes_turns(table, column)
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
