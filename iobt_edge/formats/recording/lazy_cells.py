"""The cells of a very long line, without a string for each unless one is needed.

Splitting a line of numbers, and joining them again for the parser, costs more than parsing them.
Usually only the time and the label are needed alone, and they are near the line's ends.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import overload

MIN_LENGTH = 600  # characters. A shorter line is faster to split at once
EDGE = 8  # cells at either end that are found without splitting the rest


class LazyCells(Sequence[str]):
    """Behaves as `line.split(separator)` does."""

    def __init__(self, line: str, separator: str) -> None:
        self._line, self._separator, self._count = line, separator, line.count(separator) + 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    @overload
    def __getitem__(self, place: int) -> str: ...
    @overload
    def __getitem__(self, place: slice) -> list[str]: ...
    def __getitem__(self, place: int | slice) -> str | list[str]:
        if isinstance(place, int) and 0 <= place < self._count:
            if place < EDGE:
                return self._line.split(self._separator, place + 1)[place]
            if (from_end := self._count - place) <= EDGE:
                return self._line.rsplit(self._separator, from_end)[1]
        return self._cells[place]

    def joined(self, start: int, stop: int, separator: str) -> str:
        """The same as `separator.join(self[start:stop])`, for start < stop <= len(self)."""
        from_start = self._line.split(self._separator, start)[-1]
        run = from_start.rsplit(self._separator, self._count - stop)[0]
        return run.replace(self._separator, separator)

    @cached_property
    def _cells(self) -> list[str]:
        return self._line.split(self._separator)
