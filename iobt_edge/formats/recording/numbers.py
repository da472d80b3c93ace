"""Numbers as people write them: with either decimal mark, with thousands, and with units."""

import math
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
import orjson
from numpy.typing import NDArray

from iobt_edge.formats.recording.rows import Row
from iobt_edge.protocol import MAX_MAGNITUDE

DECISIVE_VOTES = 50  # numbers that show the decimal mark, after which no more are looked at
PREFIXES = {
    "n": 1e-9,
    "µ": 1e-6,
    "μ": 1e-6,
    "m": 1e-3,
    "": 1,
    "h": 1e2,
    "k": 1e3,
    "M": 1e6,
    "G": 1e9,
}

_SPACES = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_WITHOUT_SPACES = str.maketrans("\N{MINUS SIGN}", "-", _SPACES)
_SYMBOL = "W|Wh|VA|var|V|A|Hz|Pa|bar|g|m|s|l|L|J|B|Ω"  # those that take a prefix
# Without a space before it, only a well-known unit is one, so that 12AB stays a serial number.
_UNIT = rf"[°%℃℉‰]\S*|[{''.join(PREFIXES)}]?(?:{_SYMBOL})(?:/\S+)?|pp[mb]|lx|dBm?|rpm|[CFK]"
_QUANTITY = re.compile(
    rf"(?P<digits>[-+\N{{MINUS SIGN}}]?(?:\d{{1,3}}(?:[{_SPACES}]\d{{3}})+)?[\d.,]*(?<![-+])"
    rf"(?:[eE][-+]?\d+)?)(?:\s*(?P<known>{_UNIT})|\s+(?P<other>[^\W\d]\S{{0,11}}))?"
)
_PLAIN = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_PREFIXED = re.compile(rf"([{''.join(PREFIXES)}]?)((?:{_SYMBOL})(?:/\S+)?)")


def split_quantity(cell: str) -> tuple[str, str] | None:
    """The digits and the unit, which may be empty. None if the cell is not a number.

    >>> split_quantity("1 234,5 °C"), split_quantity("12AB")
    (('1234,5', '°C'), None)
    """
    if found := _QUANTITY.fullmatch(cell.strip()):
        digits = found["digits"].translate(_WITHOUT_SPACES)
        if any(plain.fullmatch(digits) for plain in _PLAIN.values()):
            return digits, found["known"] or found["other"] or ""
    return None


def read_digits(digits: str, mark: str) -> float | None:
    """None if they are not a number with this decimal mark. The other may separate thousands."""
    return float(with_point(digits, mark)) if _PLAIN[mark].fullmatch(digits) else None


def read_plain(
    cells: str, count: int, decimal_mark: Callable[[], str]
) -> NDArray[np.float64] | None:
    """Parse `count` cells with | between them. None unless all are bare numbers or empty."""
    mark = decimal_mark() if "." in cells or "," in cells else "."
    if any(sign in cells for sign in 'tfnN"[{_' + ("," if mark == "." else ".")):
        return None  # the parsers below would accept true, null, nan and 1_000
    text = cells.replace(",", ".").replace("|", ",")
    try:  # a JSON parser is the fastest, but it takes no 007, +1 or empty cell
        parsed = orjson.loads(f"[{text}]") or [math.nan]
        values = np.frombuffer(struct.pack(f"{len(parsed)}d", *parsed))  # faster than np.array
    except ValueError:
        try:
            values = np.array([float(cell) if cell else math.nan for cell in text.split(",")])
        except ValueError:
            return None
    return None if len(values) != count or (np.abs(values) > MAX_MAGNITUDE).any() else values


def with_point(digits: str, mark: str) -> str:
    """The digits with a decimal point, and without separators of thousands."""
    return digits.replace("," if mark == "." else ".", "").replace(",", ".")


def conversion(unit: str, into: str) -> float | None:
    """The factor between units that differ at most in their prefix, such as kW and W."""
    if unit == into:
        return 1.0
    one, other = _PREFIXED.fullmatch(unit), _PREFIXED.fullmatch(into)
    if one and other and one[2] == other[2]:
        return PREFIXES[one[1]] / PREFIXES[other[1]]
    return None


class AmbiguousNumber(Exception):
    def __init__(self, line: int, column: int, digits: str) -> None:
        advice = "give the decimal mark, as --decimal point or --decimal comma"
        super().__init__(f"{digits!r} may have decimals or a thousands separator; {advice}")
        self.line, self.column = line, column


class DecimalMark:
    """A file's decimal mark. The rows are searched only once a number with a mark is met."""

    def __init__(
        self,
        rows: Callable[[], Iterable[Row]],
        columns: Sequence[int],
        separator: str,
        given: str | None,
    ) -> None:
        self._rows, self._columns, self._separator, self._given = rows, columns, separator, given
        self.thousands = ""  # a number that was taken to have them, though it could have decimals

    @cached_property
    def value(self) -> str:
        """Numbers that can be read in one way only decide: 21,5 can, and 1,234 cannot."""
        if self._given:
            return self._given
        votes = Counter[str]()
        doubtful: dict[int, tuple[int, str]] = {}  # by column: the first such line and number
        whole: dict[int, float] = {}  # by column: the largest number without a mark
        least: dict[int, int] = {}  # by column: the least number before a doubtful mark
        for line, cells in self._rows():
            for column in self._columns:
                if not (quantity := split_quantity(cells[column])):
                    continue
                digits = quantity[0]
                if len(marks := [m for m in ".," if _PLAIN[m].fullmatch(digits)]) == 1:
                    votes[marks[0]] += 1
                elif "." in digits or "," in digits:
                    doubtful.setdefault(column, (line, digits))
                    least[column] = min(
                        least.get(column, 999), abs(int(re.split("[.,]", digits)[0]))
                    )
                else:
                    whole[column] = max(whole.get(column, 0), abs(float(digits)))
            if votes.total() >= DECISIVE_VOTES:
                break
        return votes.most_common(1)[0][0] if votes else self._by_custom(doubtful, whole, least)

    def _by_custom(
        self, doubtful: dict[int, tuple[int, str]], whole: dict[int, float], least: dict[int, int]
    ) -> str:
        """Every mark is followed by three digits. Beside 851, the mark in 4,121 is for thousands.

        That does not follow for 95,121 beside 100, which are close if the mark is a decimal one.
        Spreadsheets put semicolons between cells where the comma is the decimal mark.
        """
        commas = {column: place for column, place in doubtful.items() if "," in place[1]}
        if not commas and self._separator != ";":
            return "."
        for column, (_, digits) in doubtful.items():
            if max(100, 10 * least[column]) < whole.get(column, 0) < 1000:
                self.thousands = digits
                return "." if "," in digits else ","
        for column, (line, digits) in commas.items():
            if self._separator != ";" or 0 < whole.get(column, 0) < 100 or commas != doubtful:
                raise AmbiguousNumber(line, column, digits)
        return "," if commas else "."
