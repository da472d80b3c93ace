"""Counting frames and examples towards a task's next refit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, lean_kernel

PAUSE = 64  # frames without an example, after which the examples so far cause a refit
DRIFT_INTERVAL = 256  # examples between checks for concept drift, which are cheap
NO_DEADLINE = 2**62

COUNTERS = np.dtype(
    [
        ("stable", np.int64),  # examples since the available features changed
        ("unchecked", np.int64),  # examples since the last check for drift
        ("frames", np.int64),  # since the last refit
        ("progress", np.int64),  # the examples since then, weighted by class
        ("longest", np.int64),  # the progress that makes one due, or the frames after an example
        ("deadline", np.int64),  # the value of `frames` at which a refit is due
        ("pause_ends", np.int64),  # the same, if no further example comes
    ]
)


@lean_kernel
def advance(
    counters: NDArray[Any],
    steps: Indices,
    classification: bool,
    seqs: Indices,
    start: int,
    stop: int,
    after: Indices,
    targets: Readings,
    example: int,
) -> tuple[int, int, bool]:
    """See `RefitSchedule.advance`. `steps` is the progress that one example adds, by class."""
    now, frame, has_frames = counters[0], start, start < stop
    while True:
        now["frames"] += has_frames
        while example < len(after) and (not has_frames or after[example] == seqs[frame]):
            now["stable"] += 1
            now["unchecked"] += 1
            now["progress"] += steps[int(targets[example]) if classification else 0]
            now["pause_ends"] = min(now["frames"] + PAUSE, now["longest"])
            example += 1
        frame += has_frames
        late = now["frames"] >= min(now["deadline"], now["pause_ends"])
        is_due = late or now["progress"] >= now["longest"] or now["unchecked"] >= DRIFT_INTERVAL
        if is_due or frame == stop:
            return frame, example, is_due
