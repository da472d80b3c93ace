"""Parsing of a recording's cells. Text that cannot be parsed raises a ValueError."""

import math
import re
import unicodedata
from collections.abc import Iterable

from iobt_edge.protocol import Kind, LabelValue, class_name, label_number

# Spelled exactly as R, NumPy, spreadsheets and databases write a missing value. Words that a
# person would choose for a class, such as "None" and "Na", are not among them.
NO_LABEL = frozenset({"", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NULL", "null"})
FORMULA_STARTS = ("=", "+", "-", "@")

_NO_NUMBER = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
_SWITCHES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+|\d*(?P<mark>[.,])\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Whether the cell looks more like a column's name than like a reading."""
    word = cell.lower()
    return word[:1].isalpha() and word not in _NO_NUMBER and word not in _SWITCHES


def has_decimal_commas(cells: Iterable[str], separator: str) -> bool:
    """Decide by the first unambiguous number. 1,234 and 1.234 are ambiguous."""
    points = False
    for cell in map(str.strip, cells):
        if ("." in cell or "," in cell) and (number := _NUMBER.fullmatch(cell)):
            if not _MAYBE_THOUSANDS.fullmatch(cell):
                return number["mark"] == ","
            points |= number["mark"] == "."
    return separator == ";" and not points  # spreadsheets use ";" where "," is the decimal mark


def read_number(cell: str, decimal_commas: bool) -> float:
    """The cell's number, or NaN if it marks a missing value."""
    text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _NO_NUMBER:
        return math.nan
    if text in _SWITCHES:
        return _SWITCHES[text]
    mark, other = ",." if decimal_commas else ".,"
    if other in text and text[-1].isdigit():
        advice = "use one decimal mark throughout, and no thousands separator"
        raise ValueError(f"{cell[:40]!r} is not a number like 1234{mark}5; {advice}")
    try:
        return float(text.replace(mark, "."))
    except ValueError:
        advice = "correct it, empty the cell or remove the column"
        raise ValueError(f"{cell[:40]!r} is not a number; {advice}") from None


def read_numbers(cells: list[str], decimal_commas: bool) -> list[float]:
    """Parse a row of plain numbers and empty cells, several times faster than `read_number`."""
    if decimal_commas:
        if "." in "".join(cells):
            raise ValueError("a point among decimal commas")
        return [float(cell.replace(",", ".")) if cell else math.nan for cell in cells]
    return [float(cell) if cell else math.nan for cell in cells]


def as_text(name: str) -> str:
    """Quote a class name that a spreadsheet would run as a formula, or that means no label."""
    bare = name.lstrip("'")
    is_formula = bare.startswith(FORMULA_STARTS) and not is_number(bare)
    return f"'{name}" if is_formula or bare in NO_LABEL else name


def as_heading(feature: str) -> str:
    """Percent-encode a first character that a spreadsheet would run or a reader would strip."""
    first = feature[0]
    return f"%{ord(first):02X}{feature[1:]}" if first in (*FORMULA_STARTS, " ") else feature


def read_label(cell: str, kind: Kind, decimal_commas: bool) -> LabelValue | None:
    text = unicodedata.normalize("NFC", cell.strip())
    if text.startswith("'") and as_text(text[1:]) == text:
        return class_name(text[1:]) if kind is Kind.CLASSIFICATION else label_number(text)
    if text in NO_LABEL:
        return None
    if decimal_commas and is_number(text):
        read_number(text, decimal_commas)  # refuses 1.234, which here may be a thousand
        text = text.replace(",", ".")
    if kind is Kind.CLASSIFICATION:
        return class_name(text)
    return None if text.lower() in _NO_NUMBER else label_number(text.replace("\N{MINUS SIGN}", "-"))
