"""What every row is given, and how measurements take turns."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Spoilt(Exception):
    """The conditions of a measurement did not hold, so its figure would mislead."""


@dataclass(frozen=True)
class Run:
    folder: Path | None  # of recordings
    repeats: int
    page: bool  # whether the loaded daemon has a page open
    scratch: Path
    advance: Callable[[float], None]  # by a share of the row

    def in_turns(self, *measures: Callable[[], Any], share: float = 1.0) -> list[list[Any]]:
        """Each measure's results. They alternate, so a machine's slow spell falls on all alike."""
        results: list[list[Any]] = [[] for _ in measures]
        for _ in range(self.repeats):
            for own, measure in zip(results, measures, strict=True):
                gc.collect()
                gc.freeze()  # or each side would pay for sweeping the others' imports and data
                own.append(measure())
                gc.unfreeze()
                self.advance(share / self.repeats / len(measures))
        return results
