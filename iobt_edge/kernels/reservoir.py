"""Class-balanced reservoir sampling: which remembered frame a new one replaces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inner_kernel, lean_kernel
from iobt_edge.kernels.rng import RngState, below, uniform

SLOT = np.dtype(
    [
        ("arrival", np.int64),  # how many frames were admitted before this one; or FREE
        ("frame", np.int64),
        ("reading_version", np.int64),
        ("group", np.int64),  # the class; all numbers are one group
    ],
    align=True,
)
RESERVOIR = np.dtype(
    [
        ("arrivals", np.int64),  # the number of the next
        ("newest", np.int64),  # reading version
        ("first_free", np.int64),  # no slot before it is free
        ("extent", np.int64),  # no slot from it on has ever been used
        ("classes_met", np.int64),  # times that a class has got its first frame
        ("classes_relabelled", np.int64),  # times that a class has lost its last to another label
    ]
)
# The rows of counts by class. The last two are of the frames that are past the queue.
HELD, SETTLED, OFFERED = range(3)
FREE = -1
LEFT_OUT = -1  # in place of a slot: the frame has no readings, or none that are new
NEW = -2  # in place of a slot: memory does not hold this frame


@inner_kernel
def _earlier(index: NDArray[Any], reading_version: int) -> int:
    """The slot that holds these same readings, or NEW."""
    for slot in range(len(index)):
        if index[slot]["reading_version"] == reading_version and index[slot]["arrival"] != FREE:
            return slot
    return NEW


@inner_kernel
def _make_room(
    index: NDArray[Any],
    leaving: int,
    horizon: int,
    sizes: Indices,
    offered: Indices,
    min_chance: float,
    rng: RngState,
) -> int:
    """The slot to reuse: `leaving`, whose frame just left the queue, or one of a largest class."""
    group = 0
    for other, size in enumerate(sizes):
        group = other if size > sizes[group] else group
    if leaving != FREE and sizes[index[leaving]["group"]] == sizes[group]:
        group = index[leaving]["group"]
        if uniform(rng) >= max(sizes[group] / offered[group], min_chance):
            return leaving
    while True:
        slot = below(rng, len(index))
        if index[slot]["group"] == group and index[slot]["arrival"] <= horizon:
            return slot


@inner_kernel
def _is_blank(row: Readings) -> bool:
    for value in row:  # noqa: SIM110 (Numba has no generators)
        if not np.isnan(value):
            return False
    return True


@inner_kernel
def _relabel(state: Any, entry: Any, group: int, counts: Indices, queued: int) -> None:
    old, settled = entry["group"], entry["arrival"] < state["arrivals"] - queued
    counts[HELD, group] += 1
    counts[HELD, old] -= 1
    counts[SETTLED, group] += settled
    counts[SETTLED, old] -= settled
    state["classes_relabelled"] += counts[HELD, old] == 0
    entry["group"] = group


@inner_kernel
def _enqueue(
    state: Any,
    index: NDArray[Any],
    queue: Indices,
    counts: Indices,
    min_chance: float,
    rng: RngState,
) -> int:
    """Put a new frame at the end of the queue, and return its slot."""
    arrival = state["arrivals"]
    leaving = queue[arrival % len(queue)]
    if leaving != FREE:
        counts[SETTLED, index[leaving]["group"]] += 1
        counts[OFFERED, index[leaving]["group"]] += 1
    slot = state["first_free"]
    while slot < len(index) and index[slot]["arrival"] != FREE:
        slot += 1
    state["first_free"] = slot
    if slot == len(index):
        horizon, settled, offered = arrival - len(queue), counts[SETTLED], counts[OFFERED]
        slot = _make_room(index, leaving, horizon, settled, offered, min_chance, rng)
        counts[HELD, index[slot]["group"]] -= 1
        counts[SETTLED, index[slot]["group"]] -= 1
    index[slot]["arrival"], queue[arrival % len(queue)] = arrival, slot
    state["arrivals"] += 1
    return int(slot)


@lean_kernel
def admit(
    states: NDArray[Any],
    index: NDArray[Any],
    queue: Indices,
    counts: Indices,
    min_chance: float,
    rng: RngState,
    grouped: bool,
    values: Readings,
    targets: Readings,
    new_seqs: Indices,
    new_reading_versions: Indices,
    new_values: Readings,
    width: int,
    new_targets: Readings,
    corrects: bool,
    slots: Indices,
) -> int:
    """Store new frames in `index`, `values` and `targets`, and write each one's slot or LEFT_OUT.

    Every frame is admitted, and cannot be evicted while it is in the `queue` of recent frames.
    On leaving the queue it is kept if its class is not a largest one. Otherwise it is kept with
    the probability that leaves the class a uniform sample of the frames offered to it, or with
    `min_chance` if that is more, so that memory still turns over after a year of labels. Readings
    that memory already holds get the new label only if `corrects`.

    Only the first `width` of the new columns are kept. Returns how many frames were stored.
    """
    state, stored = states[0], 0
    for new, target in enumerate(new_targets):
        version, group = new_reading_versions[new], int(target) if grouped else 0
        slot = _earlier(index, version) if version <= state["newest"] else NEW
        if _is_blank(new_values[new]) or (
            slot != NEW and (not corrects or targets[slot] == target)
        ):
            slots[new] = LEFT_OUT
            continue
        state["classes_met"] += counts[HELD, group] == 0
        if slot == NEW:
            slot = _enqueue(state, index, queue, counts, min_chance, rng)
            entry, state["newest"] = index[slot], max(state["newest"], version)
            entry["frame"], entry["reading_version"], entry["group"] = new_seqs[new], version, group
            counts[HELD, group] += 1
        else:
            _relabel(state, index[slot], group, counts, len(queue))
        stored, state["extent"] = stored + 1, max(state["extent"], slot + 1)
        slots[new], targets[slot] = slot, target
        row, given = values[slot], new_values[new, :width]
        for column in range(len(given)):
            row[column] = given[column]
        for column in range(len(given), len(row)):
            row[column] = np.nan
    return stored
