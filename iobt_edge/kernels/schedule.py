"""Counting frames and examples towards a task's next review."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, lean_kernel

SLOWEST = 1024  # examples, or frames with examples among them, between reviews
PAUSE = 64  # frames without an example, after which the teaching so far is reviewed
CHECK = 256  # examples between looks for contradiction, which are cheap
NEVER = 2**62

CLOCKS = np.dtype(
    [
        ("calm", np.int64),  # examples since the supply changed
        ("unchecked", np.int64),  # examples since the last look
        ("frames", np.int64),  # the rest count from the last review
        ("pressure", np.int64),  # the news in its examples
        ("deadline", np.int64),
        ("pause_ends", np.int64),
    ]
)


@lean_kernel
def advance(
    clocks: NDArray[Any],
    news: Indices,
    classification: bool,
    frames: int,
    places: Indices,
    targets: Readings,
) -> int:
    now, example = clocks[0], 0
    for frame in range(max(frames, 1)):
        now["frames"] += frames > 0
        while example < len(places) and (places[example] == frame or not frames):
            now["calm"] += 1
            now["unchecked"] += 1
            now["pressure"] += news[int(targets[example]) if classification else 0]
            now["pause_ends"] = min(now["frames"] + PAUSE, SLOWEST)
            example += 1
        late = now["frames"] >= min(now["deadline"], now["pause_ends"])
        if late or now["pressure"] >= SLOWEST or now["unchecked"] >= CHECK:
            return min(frame + 1, frames)
    return frames
