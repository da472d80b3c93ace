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
FREE = -1
REPEAT = -1  # in place of a slot: memory already holds these readings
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


@lean_kernel
def admit(
    index: NDArray[Any],
    targets: Readings,
    queue: Indices,
    sizes: Indices,
    offered: Indices,
    min_chance: float,
    rng: RngState,
    new_frames: Indices,
    new_reading_versions: Indices,
    new_targets: Readings,
    grouped: bool,
    corrects: bool,
    slots: Indices,
) -> None:
    """Write each new frame's slot, or REPEAT, to `slots`, and enter it in `index` and `targets`.

    Every frame is admitted, and cannot be evicted while it is in the `queue` of recent frames.
    On leaving the queue it is kept if its class is not a largest one. Otherwise it is kept with
    the probability that leaves the class a uniform sample of the frames `offered` to it, or with
    `min_chance` if that is more, so that memory still turns over after a year of labels. Readings
    that memory already holds get the new label only if `corrects`. `queue` and `sizes` are scratch.
    """
    arrival, newest, free = 0, index[0]["reading_version"], 0
    for entry in index:
        arrival, newest = max(arrival, entry["arrival"] + 1), max(newest, entry["reading_version"])
    queue[:], sizes[:], recent = FREE, 0, len(queue)
    for slot, entry in enumerate(index):
        if entry["arrival"] >= max(arrival - recent, 0):
            queue[entry["arrival"] % recent] = slot
        elif entry["arrival"] != FREE:
            sizes[entry["group"]] += 1

    for new, target in enumerate(new_targets):
        frame, reading_version = new_frames[new], new_reading_versions[new]
        group = int(target) if grouped else 0
        earlier = _earlier(index, reading_version) if reading_version <= newest else NEW
        if earlier != NEW:
            slot = slots[new] = earlier if corrects and targets[earlier] != target else REPEAT
            if slot != REPEAT:
                if index[slot]["arrival"] < arrival - recent:
                    sizes[index[slot]["group"]] -= 1
                    sizes[group] += 1
                index[slot]["group"], targets[slot] = group, target
            continue

        leaving = queue[arrival % recent]
        if leaving != FREE:
            sizes[index[leaving]["group"]] += 1
            offered[index[leaving]["group"]] += 1
        while free < len(index) and index[free]["arrival"] != FREE:
            free += 1
        slot = free
        if slot == len(index):
            slot = _make_room(index, leaving, arrival - recent, sizes, offered, min_chance, rng)
            sizes[index[slot]["group"]] -= 1
        entry = index[slot]
        entry["arrival"], entry["frame"], entry["reading_version"] = arrival, frame, reading_version
        entry["group"], targets[slot] = group, target
        queue[arrival % recent] = slots[new] = slot
        arrival, newest = arrival + 1, max(newest, reading_version)
