"""Detects concept drift: remembered frames whose labels no longer hold.

Age alone never makes a frame wrong, since a class that has not been seen for a month is still a
class. Nor does one run of labels, which may be a slip, or a class that the sensors can hardly tell
from another. Drift is when predictions that used to be right go on being wrong in the same way.
The test is a CUSUM of wrong predictions against right ones.
"""

from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import squared_distances, standardised

WINDOW = 1024  # latest examples that are weighed
EVIDENCE = 48  # wrong guesses, less those that right ones cancel, for two classes to have swapped
EACH_WAY = 16  # of those, at least
SWAP_ODDS = 2  # wrong guesses that a right one cancels
ONE_WAY_EVIDENCE, ONE_WAY_ODDS, ONE_WAY_RUNS = 64, 6, 3  # when one class only has a new name
ONE_WAY_MISSED = 0.75  # of the frames with that name
# Examples for which labels from a sensor must disagree, so that a fault in it is found first.
SENSOR_EVIDENCE = 256
MAX_CONFUSED = 1 / 3  # of the earlier frames; with more, the classes were never told apart
MAX_CHANCE = 1e-4  # of so many wrong runs, at that earlier rate
REACH = 1.5  # how far a contradiction extends, in gaps between the contradicting frames
WHOLESALE = 0.75  # of a class within that reach, at which its outlying frames go too


class LabelDrift(NamedTuple):
    old: Indices  # the slots of the frames that are in doubt
    newer: Indices  # the slots of the newer examples
    local: bool  # only frames near those are in doubt


def find_drift(
    memory: Memory, held_out: Readings, tolerance: float, from_sensor: bool
) -> list[LabelDrift]:
    """What recent labels contradict. `held_out` is the vote on each slot by trees that lack it."""
    recent, shortest = memory.latest(WINDOW), SENSOR_EVIDENCE * from_sensor
    guesses, targets = memory.guesses[recent], memory.targets[recent]
    wrong = np.abs(guesses - targets) > tolerance
    if wrong.sum() < EVIDENCE:
        return []
    if not memory.classification:
        evidence, length = _lead(wrong, ~wrong, SWAP_ODDS)
        newer = recent[-length:][wrong[-length:]]
        rescaled = (
            evidence >= EVIDENCE and length >= shortest and _in_step(memory, newer[:EVIDENCE])
        )
        return [LabelDrift(memory.before(recent[-length]), newer, local=True)] if rescaled else []

    found = []
    classes = int(max(guesses[wrong].max(), targets[wrong].max())) + 1
    codes = (guesses[wrong] * classes + targets[wrong]).astype(np.int64)
    counts = np.bincount(codes, minlength=classes**2).reshape(classes, classes)
    for was, now in np.argwhere((counts >= EACH_WAY) & (counts + counts.T >= EVIDENCE)).tolist():
        there, back = (guesses == was) & (targets == now), (guesses == now) & (targets == was)
        right = (guesses == targets) & ((targets == was) | (targets == now))
        evidence, length = _lead(there | back, right, SWAP_ODDS)
        lesser = min(there[-length:].sum(), back[-length:].sum())
        swapped = evidence >= EVIDENCE and lesser >= EACH_WAY
        if not swapped:
            evidence, length = _lead(there, right & (targets == was), ONE_WAY_ODDS)
            named = targets[-length:] == now
            runs = np.count_nonzero(np.diff(1 * named, prepend=0) > 0)
            missed = there[-length:].sum() / max(named.sum(), 1)
            if evidence < ONE_WAY_EVIDENCE or runs < ONE_WAY_RUNS or missed < ONE_WAY_MISSED:
                continue
        if length < shortest:
            continue
        old = memory.before(recent[-length])
        earlier = held_out[old[memory.targets[old] == now]]
        confused = np.count_nonzero(earlier == was) / max(len(earlier), 1)
        # Frames of one run err together, so it is runs that must be too many to be bad luck.
        wrong_runs = len(np.unique(memory.runs()[recent[-length:][(there | back)[-length:]]]))
        if confused <= MAX_CONFUSED and confused**wrong_runs < MAX_CHANCE:
            newer = recent[-length:][there[-length:]]
            found.append(LabelDrift(old[memory.targets[old] == was], newer, local=not swapped))
    return found


def contradicted(memory: Memory, found: list[LabelDrift], columns: Indices) -> Indices:
    """The slots to forget. Nearness to the newer examples is measured in `columns`."""
    stale = [np.empty(0, np.int64)]
    for old, newer, local in found:
        if local:
            near = _near(memory.values[np.ix_(np.r_[old, newer], columns)], len(newer))
            old = old if near.sum() >= WHOLESALE * len(old) else old[near]
        stale.append(old)
    return np.unique(np.concatenate(stale))


def _lead(wrong: Mask, right: Mask, odds: int) -> tuple[int, int]:
    """The most by which wrong leads in any stretch up to now, and the length of that stretch."""
    lead = np.cumsum((wrong - odds * right)[::-1])
    return int(lead.max()), int(lead.argmax()) + 1


def _in_step(memory: Memory, slots: Indices) -> bool:
    """Whether labels still rise and fall with the guesses, as after a change of unit."""
    pairs = memory.guesses[slots], memory.targets[slots]
    guess_high, target_high = (values > np.median(values) for values in pairs)
    alike = np.mean(guess_high == target_high)
    return bool(guess_high.any() and target_high.any() and abs(alike - 0.5) >= 0.2)


def _near(old_then_new: Readings, new: int) -> Mask:
    points = standardised(old_then_new)
    distances = squared_distances(points, points[-new:])
    np.fill_diagonal(distances[-new:], np.inf)
    nearest = distances.min(axis=1)
    return np.asarray(nearest[:-new] <= REACH**2 * np.quantile(nearest[-new:], 0.95))
