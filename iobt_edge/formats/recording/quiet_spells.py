"""Adds rows to an event log in the spells between its changes, where a daemon would learn.

A daemon closes a frame in every period. But while it only holds readings, it makes a new example
after two periods, and then each time that the spell has doubled in length.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording.parsing import NO_TEXT, Chunk

QUIET_PERIODS = 2.0 ** np.arange(1, 33)  # into a spell. The last is 49 days at the shortest period


def with_quiet_rows(
    chunks: Iterable[Chunk], period: float, label_starts: NDArray[np.float64]
) -> Iterator[Chunk]:
    """The new rows are empty. Each of `label_starts` gets one too, and begins a new spell."""
    before = np.empty(0)  # the time of the last row so far
    for chunk in chunks:
        rows, before = np.append(before, chunk.times), chunk.times[-1:]
        starts = np.union1d(rows, label_starts[slice(*label_starts.searchsorted(rows[[0, -1]]))])
        times = starts[:-1, None] + period * QUIET_PERIODS
        within = times[times < starts[1:, None] - period / 2]
        yield _with_empty_rows(chunk, np.union1d(within, np.setdiff1d(starts, rows)))


def _with_empty_rows(chunk: Chunk, times: NDArray[np.float64]) -> Chunk:
    places = chunk.times.searchsorted(times)
    return Chunk(
        np.insert(chunk.times, places, times),
        np.insert(chunk.values, places, np.nan, axis=0),
        np.insert(chunk.codes, places, NO_TEXT, axis=0),
        np.insert(np.array(chunk.labels, object), places, np.array(None)).tolist(),
    )
