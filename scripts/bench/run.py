"""The options that every benchmark row gets, and the loop that repeats its measurements."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class BenchmarkError(Exception):
    """The conditions of a measurement did not hold, so its figure would mislead."""


@dataclass(frozen=True)
class Run:
    folder: Path | None  # of recordings
    repeats: int
    page: bool  # whether the loaded daemon has a page open
    scratch: Path
    advance: Callable[[float], None]  # advances the progress bar by a fraction of the row

    def in_turns(self, *measures: Callable[[], Any], share: float = 1.0) -> list[list[Any]]:
        """Each measure's results. They alternate, so a slow spell affects all of them equally."""
        results: list[list[Any]] = [[] for _ in measures]
        for _ in range(self.repeats):
            for repeats, measure in zip(results, measures, strict=True):
                gc.collect()
                gc.freeze()  # so that garbage collection does not scan the other side's objects
                repeats.append(measure())
                gc.unfreeze()
                self.advance(share / self.repeats / len(measures))
        return results
