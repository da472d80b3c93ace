"""Finding remembered frames whose labels no longer hold.

Time alone never makes a frame wrong: labels come in long runs, and a class not seen for a month
is still a class. But members learn each label at once, so when they go on being wrong about
the same kind of frame, it is older frames that are outvoting the new ones.
"""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.memory.memory import Memory

WINDOW = 512  # latest lessons that are weighed
EVIDENCE = 64  # how many more of them must be wrong than right; a slip by a person is fewer
REACH = 1.5  # how far a contradiction extends, in gaps between the contradicting frames
WHOLESALE = 0.75  # of a class within that reach, at which its outlying frames go too


def contradicted(memory: Memory, columns: Indices, tolerance: float) -> Indices:
    """The slots to forget. Two targets agree if they are within `tolerance`."""
    order = memory.arrivals()
    recent = order[-WINDOW:]
    guesses, targets = memory.guesses[recent], memory.targets[recent]
    wrong = np.abs(guesses - targets) > tolerance
    if wrong.sum() < EVIDENCE:
        return order[:0]

    if memory.classification:
        cases = [
            (
                (guesses == name) | (wrong & (targets == name)),
                guesses == name,
                memory.targets == name,
            )
            for name in np.unique(guesses[wrong])
        ]
    else:
        cases = [(~np.isnan(guesses), wrong, ~np.isnan(memory.targets))]
    stale = [order[:0]]
    for concerned, accusing, accused in cases:
        lead = np.cumsum((concerned * np.where(wrong, 1, -1))[::-1])
        length = int(lead.argmax()) + 1  # of the stretch, up to now, in which wrong leads most
        witnesses = (accusing & wrong)[-length:]
        if lead.max() >= EVIDENCE and witnesses.sum() >= EVIDENCE // 4:
            old, new = order[:-length], order[-length:]
            old = old[accused[old]]
            nearest, near = _nearest(memory.values[:, columns], old, new, witnesses)
            differs = np.abs(memory.targets[old] - memory.targets[new[nearest]]) > tolerance
            wholesale = near.sum() >= WHOLESALE * len(old)
            stale.append(old[differs & (near | wholesale)])
    return np.concatenate(stale)


def _nearest(values: Readings, old: Indices, new: Indices, witnesses: Mask) -> tuple[Indices, Mask]:
    """Each old frame's nearest new one, and whether the witnesses have been where it lies."""
    known = np.ma.masked_invalid(values[np.concatenate([old, new])].astype(np.float64))
    points = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0).astype(np.float32)
    squares = (points**2).sum(axis=1)
    distances = squares[:, None] + squares[len(old) :] - 2 * points @ points[len(old) :].T
    from_old, among_new = distances[: len(old)], distances[len(old) :]
    np.fill_diagonal(among_new, np.inf)
    gap = np.quantile(among_new[witnesses][:, witnesses].min(axis=1), 0.95)
    return from_old.argmin(axis=1), from_old[:, witnesses].min(axis=1) <= REACH**2 * gap
