"""What a cell's text looks like, and the quoting of text that we write ourselves."""

import re

SPREADSHEET_ERRORS = frozenset(
    {
        *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
        *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!"),
    }
)
# Spelled exactly as R, NumPy, spreadsheets and databases write a missing value. Words that a
# person would choose for a class, such as "None", "Na" and "unknown", are not among them.
NO_LABEL = SPREADSHEET_ERRORS | {
    "",
    "NA",
    "N/A",
    "n/a",
    "nan",
    "NaN",
    "NULL",
    "null",
    "unavailable",
}
FORMULA_STARTS = ("=", "+", "-", "@")

_NO_READING = frozenset(
    {
        *map(str.lower, NO_LABEL),
        *("none", "nil", "unknown", "undefined", "missing", "n.a.", "<na>", "nat", "\\n"),
        *("inf", "+inf", "-inf", "infinity", "-infinity", "-nan", "ovf"),
    }
)
_PLACEHOLDER = re.compile(r"[-\N{EN DASH}\N{EM DASH}?*#._]+")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"(?:[a-z]{3,9},? |\d\d?:\d\d(?::\d\d)?,? )?"  # a weekday or a clock may come first
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|(?!00)\d\d?([-/.])(?!00)\d\d?\2(?:\d{4}|\d\d)|\d{8}[T_ ]\d+"
    rf"|\d\d?\.?[-/ ]?{_MONTH}[-/ ,]*\d{{2,4}}|{_MONTH} +\d\d?,? (?:[\d:]+ (?:\w+ )?)?\d{{4}})"
    r"(?:$|[ ,T_Z+-]|:\d)",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"\d\d?(:\d\d(:\d\d([.,:]\d+)?)?|\.\d\d\.\d\d|h\d\d)(\s?[AP]M)?", re.IGNORECASE)


def is_missing(cell: str) -> bool:
    """Whether the cell is empty, or is a mark that programs and people put for no value."""
    text = cell.strip().lower()
    return text in _NO_READING or _PLACEHOLDER.fullmatch(text) is not None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_date(cell: str) -> bool:
    """Whether the cell starts like a date. A time of day may follow."""
    return _DATE.match(cell.strip()) is not None


def is_clock(cell: str) -> bool:
    """Whether the cell is a time of day alone."""
    return _CLOCK.fullmatch(cell.strip()) is not None


def as_text(name: str) -> str:
    """Quote a class name that a spreadsheet would run as a formula, or that means no label."""
    bare = name.lstrip("'")
    is_formula = bare.startswith(FORMULA_STARTS) and not is_number(bare)
    return f"'{name}" if is_formula or bare in NO_LABEL else name


def as_heading(feature: str) -> str:
    """Percent-encode a first character that a spreadsheet would run or a reader would strip."""
    first = feature[0]
    return f"%{ord(first):02X}{feature[1:]}" if first in (*FORMULA_STARTS, " ") else feature
