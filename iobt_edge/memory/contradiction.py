"""Finding remembered frames whose labels no longer hold.

Time alone never makes a frame wrong: labels come in long runs, and a class not seen for a month
is still a class. But members learn each label at once, so when they go on being wrong about
the same kind of frame, it is older frames that are outvoting the new ones.
"""

from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.memory.memory import Memory

WINDOW = 512  # latest lessons that are weighed
EVIDENCE = 64  # how many more of them must be wrong than right; a slip by a person is fewer
REACH = 1.5  # how far a contradiction extends, in gaps between the contradicting frames
WHOLESALE = 0.75  # of a class within that reach, at which its outlying frames go too


class Dispute(NamedTuple):
    old: Indices  # the slots of the frames that are in doubt
    new: Indices  # the slots of all lessons since the doubt arose
    witnesses: Mask  # those among them that contradict the old


def disputes(memory: Memory, tolerance: float) -> list[Dispute]:
    """The classes that recent labels contradict. Targets agree if within `tolerance`."""
    order = memory.arrivals()
    guesses, targets = memory.guesses[order[-WINDOW:]], memory.targets[order[-WINDOW:]]
    wrong = np.abs(guesses - targets) > tolerance
    if wrong.sum() < EVIDENCE:
        return []
    groups, guessed, given = memory.targets[order], guesses, targets
    if not memory.classification:  # all numbers are one group
        groups, guessed, given = 0 * groups, 0 * guesses, 0 * targets

    found = []
    for group in np.unique(guessed[wrong]):
        concerned = (guessed == group) | (wrong & (given == group))
        lead = np.cumsum((concerned * np.where(wrong, 1, -1))[::-1])
        length = int(lead.argmax()) + 1  # of the stretch, up to now, in which wrong leads most
        witnesses = (wrong & (guessed == group))[-length:]
        if lead.max() >= EVIDENCE and witnesses.sum() >= EVIDENCE // 4:
            old = order[:-length][groups[:-length] == group]
            found.append(Dispute(old, order[-length:], witnesses))
    return found


def contradicted(memory: Memory, columns: Indices, tolerance: float) -> Indices:
    """The slots to forget: disputed frames that lie, in `columns`, where the witnesses do."""
    stale = [np.empty(0, np.int64)]
    for old, new, witnesses in disputes(memory, tolerance):
        nearest, near = _nearest(memory.values[np.ix_(np.r_[old, new], columns)], witnesses)
        differs = np.abs(memory.targets[old] - memory.targets[new[nearest]]) > tolerance
        wholesale = near.sum() >= WHOLESALE * len(old)
        stale.append(old[differs & (near | wholesale)])
    return np.concatenate(stale)


def _nearest(old_then_new: Readings, witnesses: Mask) -> tuple[Indices, Mask]:
    """Each old frame's nearest new one, and whether it is within the witnesses' reach."""
    known = np.ma.masked_invalid(old_then_new.astype(np.float64))
    points = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0).astype(np.float32)
    squares, new = (points**2).sum(axis=1), len(witnesses)
    distances = squares[:, None] + squares[-new:] - 2 * points @ points[-new:].T
    from_old, among_new = distances[:-new], distances[-new:]
    np.fill_diagonal(among_new, np.inf)
    gap = np.quantile(among_new[witnesses][:, witnesses].min(axis=1), 0.95)
    return from_old.argmin(axis=1), from_old[:, witnesses].min(axis=1) <= REACH**2 * gap
