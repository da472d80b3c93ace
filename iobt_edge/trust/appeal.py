"""Whether an accused sensor has only been moved or recalibrated, as new labels can show."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals, blank, widened
from iobt_edge.memory.lessons import Lessons
from iobt_edge.memory.nearness import skill, squared_distances, standardised

LESSONS = 512  # to judge on; long enough for a technician to get there first
AGREEMENT = 0.5  # skill at telling the labels, or its closest peer, that shows it works
STEADINESS = 2.0  # how much further from its earlier readings the later ones may lie


class Appeal:
    """Keeps a sensor's labelled readings since it was accused."""

    def __init__(self, columns: Indices, peer: int, onset: int, numeric: Mask) -> None:
        """`peer` is a column of the sensor that it used to follow most closely."""
        self._columns, self._onset, self._numeric = np.append(columns, peer), onset, numeric
        self._rows = [np.empty((0, len(self._columns) + 2)) for _ in numeric]  # by task

    def take(self, task: int, lessons: Lessons) -> None:
        frames = lessons.frames
        values = widened(frames.values, self._columns.max() + 1, np.nan)[:, self._columns]
        rows = np.column_stack([frames.seqs, values, lessons.targets])
        rows = rows[(frames.seqs >= self._onset) & ~blank(values[:, :-1])]
        self._rows[task] = np.concatenate([self._rows[task], rows])[-2 * LESSONS :]

    def granted_since(self) -> int | None:
        """The frame since which the sensor has worked, if enough new lessons show that."""
        for task, rows in enumerate(self._rows):
            if len(rows) >= LESSONS:
                self._rows[task] = rows[len(rows) // 2 :]
                if _works(rows[:, 1:], self._numeric[task]):
                    return int(rows[:, 0].min())
        return None


def _works(rows: Reals, numeric: bool) -> bool:
    """Do its earlier readings, by nearest neighbour, explain its later ones?

    After a move or a new calibration they do. Noise and replay explain nothing, and drift moves
    on. Each row is the sensor's readings, the peer's, and the target.
    """
    standard, targets, half = standardised(rows[:, :-1]), rows[:, -1], len(rows) // 2
    points, peer = standard[:, :-1], standard[:, -1]
    distances = squared_distances(points, points[:half])
    spacing = np.median(np.partition(distances[:half], 8, axis=1)[:, 8])
    if np.quantile(distances[half:].min(axis=1), 0.8) > STEADINESS**2 * spacing + 1e-4:
        return False
    nearest = distances[half:].argmin(axis=1)
    follows_peer = peer[half:].any() and skill(peer[nearest], peer[half:], True) >= AGREEMENT
    return bool(follows_peer or skill(targets[nearest], targets[half:], numeric) >= AGREEMENT)
