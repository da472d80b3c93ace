"""Short headings that stand for classes or sensors, in a matrix's columns and in a plot."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice, product
from string import ascii_uppercase

SHORT_NAME = re.compile(r"[\w.+-]{1,4}", re.ASCII)  # it fits a column, and any font can draw it


def headings(names: Sequence[str]) -> list[str]:
    """The names themselves if all are short. Otherwise, none can be mistaken for another name.

    >>> headings(["0", "1"]), headings(["open", "closed"]), headings(["0 people", "1 person"])
    (['0', '1'], ['1', '2'], ['A', 'B'])
    """
    if all(map(SHORT_NAME.fullmatch, names)):
        return list(names)
    text = " ".join(names).upper()
    if not re.search(r"\d", text):
        return [str(number) for number in range(1, len(names) + 1)]
    words = set(re.findall("[A-Z]+", text))
    return list(islice((letters for letters in _letters() if letters not in words), len(names)))


def _letters() -> Iterator[str]:
    """A to Z, then AA, AB and so on."""
    for length in count(1):
        yield from map("".join, product(ascii_uppercase, repeat=length))
