"""A recording's labels. Text that cannot be one raises a ValueError."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording.cells import NO_LABEL, as_text, is_missing
from iobt_edge.formats.recording.numbers import read_digits, read_plain, split_quantity, with_point
from iobt_edge.protocol import Kind, LabelValue, class_name, label_number


class LabelReader:
    """`marks` are further texts that mean no label, and `decimal_mark()` gives the file's."""

    def __init__(self, kind: Kind, marks: frozenset[str], decimal_mark: Callable[[], str]) -> None:
        self._kind, self._marks, self._decimal_mark = kind, marks, decimal_mark
        self.read = lru_cache(maxsize=1024)(self._read)

    def read_bare(self, cells: Sequence[str]) -> NDArray[np.float64] | None:
        """A regression's labels all at once, if each is a bare number or is empty, as is usual."""
        if self._kind is not Kind.REGRESSION:
            return None
        return read_plain("|".join(cells), len(cells), self._decimal_mark)

    def _read(self, cell: str) -> tuple[LabelValue | None, float | None]:
        """The label, and the number that it is written as, if any."""
        text = unicodedata.normalize("NFC", re.sub(r"\s*[^\S ]\s*", " ", cell).strip())
        if is_quoted := text.startswith("'") and as_text(text[1:]) == text:
            text = text[1:]
        elif text in NO_LABEL or text.casefold() in self._marks:
            return None, None
        digits, unit = split_quantity(text) or ("", "")
        has_mark = "." in digits or "," in digits
        number = read_digits(digits, self._decimal_mark() if has_mark else ".")
        if self._kind is Kind.REGRESSION:
            if is_missing(text) and not is_quoted:
                return None, None
            return (number := label_number(text if number is None else number)), number
        if number is None or unit:
            return class_name(text), None
        is_plain = "," not in digits and (not has_mark or self._decimal_mark() == ".")
        return class_name(text if is_plain else with_point(digits, self._decimal_mark())), number


def usual_spellings(counts: Counter[LabelValue | None]) -> dict[LabelValue | None, LabelValue]:
    """Spellings that differ in letter case, in spaces or by a full stop are one class.

    >>> usual_spellings(Counter(["Idle", "idle", "idle", "busy"]))
    {'Idle': 'idle'}
    """
    usual: dict[str, str] = {}
    respellings: dict[LabelValue | None, LabelValue] = {}
    for name, _ in counts.most_common():
        if isinstance(name, str):
            key = " ".join(unicodedata.normalize("NFKC", name).casefold().removesuffix(".").split())
            if usual.setdefault(key, name) != name:
                respellings[name] = usual[key]
    return respellings
