"""Whether an accused sensor has only been moved or recalibrated, as new labels can show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Mask, Reals
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.numeric import pad_columns, skill, squared_distances, standardised

LESSONS = 512  # to judge on; long enough for a technician to get there first
AGREEMENT = 0.5  # skill at telling its closest peer, or the labels, that shows it works
UNVOUCHED = 4  # hearings in a row to pass if only labels speak for it, as they can for a replay
CREEP = 0.3  # of its scatter: a larger shift from the earlier examples to the later is drift


class Count(NamedTuple):
    """One channel that the sensor is accused on."""

    column: int
    peer: int  # the column of another sensor that it used to follow most closely
    aloof: bool  # it followed none, so being steady is all that can be asked


class Appeal:
    """Keeps the labelled readings of those channels. Every one of them has to work."""

    def __init__(self, counts: Sequence[Count], onset: int, numeric: Mask) -> None:
        self._counts, self._onset, self._numeric = counts, onset, numeric
        self._columns = np.array([(count.column, count.peer) for count in counts]).ravel()
        self._rows = [np.empty((0, len(self._columns) + 2)) for _ in numeric]  # by task
        self._credit = [0] * len(numeric)

    def take(self, task: int, examples: ExampleBatch) -> None:
        frames = examples.frames
        values = pad_columns(frames.values, self._columns.max() + 1, np.nan)[:, self._columns]
        rows = np.column_stack([frames.seqs, examples.targets, values])
        rows = rows[(frames.seqs >= self._onset) & ~np.isnan(values[:, 0])]
        self._rows[task] = np.concatenate([self._rows[task], rows])[-2 * LESSONS :]

    def granted_since(self) -> int | None:
        """The frame since which the sensor has worked, if enough new examples show that."""
        for task, rows in enumerate(self._rows):
            if len(rows) >= LESSONS:
                self._rows[task] = rows[len(rows) // 2 :]
                credit = min(
                    _credit(
                        rows[:, 2 * place : 2 * place + 2],
                        rows[:, 1],
                        self._numeric[task],
                        count.aloof,
                    )
                    for place, count in enumerate(self._counts, 1)
                )
                self._credit[task] = credit and self._credit[task] + credit
                if self._credit[task] >= UNVOUCHED:
                    return int(rows[:, 0].min())
        return None


def _credit(own_and_peer: Reals, targets: Reals, numeric: bool, aloof: bool) -> int:
    """Do a channel's earlier readings, by nearest neighbour, explain its later ones?

    After a move or a new calibration they do. Noise and replay explain nothing, and drift moves on.
    """
    standard, half = standardised(np.column_stack([own_and_peer, targets])), len(targets) // 2
    own, peer = standard[:, :1], standard[:, 1]
    situations = standard[:, 1:] * np.array([1, 1 if numeric else 100], np.float32)
    alike = squared_distances(situations[half:], situations[:half]).argmin(axis=1)
    shifts = own[half:] - own[alike]
    if not own[half:].std() > 0 or abs(shifts.mean()) > CREEP * shifts.std() + 0.03:
        return 0
    nearest = squared_distances(own[half:], own[:half]).argmin(axis=1)
    if aloof or (peer[half:].any() and skill(peer[nearest], peer[half:], True) >= AGREEMENT):
        return UNVOUCHED
    return int(skill(targets[nearest], targets[half:], numeric) >= AGREEMENT)
