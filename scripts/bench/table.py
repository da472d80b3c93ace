"""Rows of the table: two figures, their ratio, and the target that it must reach."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import truediv
from statistics import median

HEADINGS = ("What", "iobt-edge", "Against", "Its figure", "Ratio", "Target", "Met", "Notes")


@dataclass(frozen=True)
class AtLeast:
    limit: float

    def is_met_by(self, ratio: float) -> bool:
        return ratio >= self.limit

    def __str__(self) -> str:
        return f"≥ {self.limit:g}"


@dataclass(frozen=True)
class AtMost:
    limit: float

    def is_met_by(self, ratio: float) -> bool:
        return ratio <= self.limit

    def __str__(self) -> str:
        return f"≤ {self.limit:g}"


class Under(AtMost):
    def is_met_by(self, ratio: float) -> bool:
        return ratio < self.limit

    def __str__(self) -> str:
        return f"< {self.limit:g}"


class Faster(AtLeast):
    """A target whose ratio is the peer's figure divided by ours. All others are the reverse."""

    def __str__(self) -> str:
        return f"{self.limit:g} times faster"


@dataclass(frozen=True)
class Row:
    what: str
    against: str
    unit: str
    ours: Sequence[float]  # one figure for each repeat
    theirs: Sequence[float]
    target: AtLeast | AtMost | None  # None where only a mean over several rows has one
    note: str = ""
    valid: bool = True  # the target's other conditions held, such as that nothing was shed

    @property
    def ratio(self) -> float:
        """The median, over repeats, of the ratio within each repeat."""
        sides = (self.ours, self.theirs)
        return median(map(truediv, *(sides[::-1] if isinstance(self.target, Faster) else sides)))

    @property
    def is_met(self) -> bool:
        return self.valid and (self.target is None or self.target.is_met_by(self.ratio))

    def cells(self) -> Sequence[str]:
        ours, theirs = (f"{_figure(median(side))} {self.unit}" for side in (self.ours, self.theirs))
        verdict = (
            (str(self.target), "yes" if self.is_met else "**no**") if self.target else ("", "")
        )
        return self.what, ours, self.against, theirs, _figure(self.ratio), *verdict, self.note


def markdown(rows: Iterable[Row]) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
