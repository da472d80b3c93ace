"""Reads history's frames for a recording, while the daemon may be writing more."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.history import outputs
from iobt_edge.history.clock import HistoryClock
from iobt_edge.history.database import HistoryFile
from iobt_edge.journal import EXAMPLE, Examples


def frames_between(
    file: HistoryFile, start: float, end: float, labelled: NDArray[Any]
) -> Callable[[], Iterator[Examples]]:
    """A function that reads the frames now on disk in a range of Unix time.

    Each has its label among the `labelled` examples, or None. Features from time are left out,
    since whatever reads the frames derives its own.
    """
    if not (runs := file.runs()):
        return lambda: iter(())
    clock, labels = HistoryClock(runs), dict(labelled[["reading_version", "label"]].tolist())
    first, last = clock.from_unix([start, end]).clip(max=runs[-1].end).tolist()

    def read() -> Iterator[Examples]:
        for block in file.blocks(first, last):
            named, times = outputs.features_of(block.named), block.named.frames.times
            names = set(named.names)
            named = named.only([not is_from_time(name, names) for name in named.names])
            frames = named.frames[(first <= times) & (times <= last)]
            rows = np.empty(len(frames), EXAMPLE)
            rows["time"] = clock.to_unix(frames.times)
            rows["label"] = [*map(labels.get, frames.reading_versions.tolist())]
            yield Examples("", None, named.names, rows, frames.values)

    return read
