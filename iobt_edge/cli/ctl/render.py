"""Formats a command's result as text. It came from the network, so control codes are escaped."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from iobt_edge.protocol import printable

# Keys that hold Unix seconds, and how precisely each is shown. `take-back --sent` needs all of one.
TIME_KEYS = dict.fromkeys(["time", "since", "onset", "start", "end"], "seconds")
TIME_KEYS["sent"] = "milliseconds"
MAX_WIDTH = 40  # a cell beyond this does not widen its column
MAX_DEPTH = 6


def readable(result: object) -> str:
    """Maps become indented lines, and lists of maps become tables.

    >>> print(readable({"paused": False, "members": [{"weight": 0.5, "sensors": ["a", "b"]}]}))
    paused: no
    members:
      WEIGHT  SENSORS
      0.5     a, b
    """
    return "\n".join(_lines(result, depth=0))


def _lines(value: Any, depth: int) -> Iterator[str]:
    indent = "  " * depth
    if _is_table(value):
        yield from (indent + line for line in _table(value))
    elif isinstance(value, dict) and value:
        for key, item in value.items():
            if depth < MAX_DEPTH and (_is_table(item) or (isinstance(item, dict) and item)):
                yield f"{indent}{printable(key)}:"
                yield from _lines(item, depth + 1)
            else:
                yield f"{indent}{printable(key)}: {_cell(item, key)}"
    else:
        yield "none" if value == [] else _cell(value)


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _table(rows: list[dict[str, Any]]) -> Iterator[str]:
    columns = [
        [printable(key).upper(), *(_cell(row.get(key), key) for row in rows)]
        for key in dict.fromkeys(key for row in rows for key in row)
    ]
    # The first column names the row. Wide columns move to the end, so that the others line up.
    columns[1:] = sorted(columns[1:], key=lambda cells: max(MAX_WIDTH, *map(len, cells)))
    widths = [min(MAX_WIDTH, max(map(len, cells))) for cells in columns]
    for cells in zip(*columns, strict=True):
        yield "  ".join(map(str.ljust, cells, widths)).rstrip()


def _cell(value: Any, key: str = "", depth: int = 0) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int() | float() if key in TIME_KEYS:
            with suppress(ValueError, OverflowError, OSError):
                return datetime.fromtimestamp(value).isoformat(" ", TIME_KEYS[key])
        case float():
            return f"{value:.8g}"
        case list() | dict() if depth > MAX_DEPTH:
            return "..."
        case list():
            return ", ".join(_cell(item, depth=depth + 1) for item in value) or "-"
        case dict():
            pairs = (f"{printable(k)}={_cell(v, k, depth + 1)}" for k, v in value.items())
            return ", ".join(pairs) or "-"
    return "-" if value is None else printable(str(value))
