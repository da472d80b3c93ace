"""Rows of the table: two figures, their ratio, and the bar that it must reach."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import truediv
from statistics import median

HEADINGS = ("What", "iobt-edge", "Against", "Its figure", "Ratio", "Bar", "Met", "Notes")


@dataclass(frozen=True)
class AtLeast:
    limit: float

    def admits(self, ratio: float) -> bool:
        return ratio >= self.limit

    def __str__(self) -> str:
        return f"≥ {self.limit:g}"


@dataclass(frozen=True)
class AtMost:
    limit: float

    def admits(self, ratio: float) -> bool:
        return ratio <= self.limit

    def __str__(self) -> str:
        return f"≤ {self.limit:g}"


class Under(AtMost):
    def admits(self, ratio: float) -> bool:
        return ratio < self.limit

    def __str__(self) -> str:
        return f"< {self.limit:g}"


class Faster(AtLeast):
    """The one bar whose ratio is the peer's figure over ours."""

    def __str__(self) -> str:
        return f"{self.limit:g} times faster"


@dataclass(frozen=True)
class Row:
    what: str
    against: str
    unit: str
    ours: Sequence[float]  # by turn
    theirs: Sequence[float]
    bar: AtLeast | AtMost
    note: str = ""
    sound: bool = True  # the bar's other conditions held, such as that nothing was shed

    @property
    def ratio(self) -> float:
        """The median of each turn's own."""
        sides = (self.ours, self.theirs)
        return median(map(truediv, *(sides[::-1] if isinstance(self.bar, Faster) else sides)))

    @property
    def is_met(self) -> bool:
        return self.sound and self.bar.admits(self.ratio)

    def cells(self) -> Sequence[str]:
        ours, theirs = (f"{_figure(median(own))} {self.unit}" for own in (self.ours, self.theirs))
        verdict = (_figure(self.ratio), str(self.bar), "yes" if self.is_met else "**no**")
        return self.what, ours, self.against, theirs, *verdict, self.note


def markdown(rows: Iterable[Row]) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
