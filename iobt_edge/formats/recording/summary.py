"""What was made of a recording, in a few lines for the user to check."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice

from iobt_edge.protocol import printable

MAX_LISTED = 8  # items in one line


@dataclass(slots=True)
class Summary:
    rows: int = 0
    form: list[str] = field(default_factory=list)  # remarks on the file as a whole
    time: str = ""
    label: str = "none"
    sensors: list[str] = field(default_factory=list)
    states: dict[str, list[str]] = field(default_factory=dict)  # each column's words
    held: list[str] = field(default_factory=list)  # columns whose empty cells mean "unchanged"
    left_out: dict[str, str] = field(default_factory=dict)  # columns and rows, each with the reason
    missing: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and content
    empty: int = 0  # cells that are missing readings

    def lines(self) -> Iterator[str]:
        return map(printable, self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"Read {self.rows:,} rows" + (f": {'; '.join(self.form)}" if self.form else "")
        yield f"  Time: {self.time}"
        yield f"  Label: {self.label}"
        yield f"  Sensors: {_listed(self.sensors)}"
        if states := [f"{name} ({_listed(words, 4)})" for name, words in self.states.items()]:
            yield f"  Text states: {_listed(states)}"
        if self.held:
            yield f"  Held until they change: {_listed(self.held)}"
        if left_out := [f"{name} ({why})" for name, why in self.left_out.items()]:
            yield f"  Left out: {_listed(left_out)}"
        kinds = [f"{n:,} of {what} in {name}" for (name, what), n in self.missing.most_common()]
        kinds += [f"{self.empty:,} empty"] * bool(self.empty)
        total = self.missing.total() + self.empty
        yield f"  Missing cells: {total:,}" + (f" ({_listed(kinds)})" if kinds else "")


def _listed(items: Collection[str], limit: int = MAX_LISTED) -> str:
    shown = ", ".join(islice(items, limit))
    return f"{shown} and {len(items) - limit:,} more" if len(items) > limit else shown
