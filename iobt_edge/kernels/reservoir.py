"""Which remembered frame makes way for a new one."""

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
MIN_CHANCE = 1 / 8  # of staying, so that memory still turns over after a year of labels


@inner_kernel
def _earlier(book: NDArray[Any], reading_version: int) -> int:
    """The slot that holds these same readings, or NEW."""
    for slot in range(len(book)):
        if book[slot]["reading_version"] == reading_version and book[slot]["arrival"] != FREE:
            return slot
    return NEW


@inner_kernel
def _make_room(
    book: NDArray[Any], senior: int, horizon: int, sizes: Indices, offered: Indices, dice: RngState
) -> int:
    """The slot to give up: `senior`, which just left the recent frames, or a settled one."""
    group = 0
    for other, size in enumerate(sizes):
        group = other if size > sizes[group] else group
    if senior != FREE and sizes[book[senior]["group"]] == sizes[group]:
        group = book[senior]["group"]
        if uniform(dice) >= max(sizes[group] / offered[group], MIN_CHANCE):
            return senior
    while True:
        slot = below(dice, len(book))
        if book[slot]["group"] == group and book[slot]["arrival"] <= horizon:
            return slot


@lean_kernel
def admit(
    book: NDArray[Any],
    targets: Readings,
    queue: Indices,
    sizes: Indices,
    offered: Indices,
    dice: RngState,
    new_frames: Indices,
    new_reading_versions: Indices,
    new_targets: Readings,
    grouped: bool,
    corrects: bool,
    slots: Indices,
) -> None:
    """Give each new frame one of `slots`, or REPEAT, and enter it in `book` and `targets`.

    Every frame gets in, and is safe while it is in the `queue` of the latest. Then it settles if
    its class is short of frames, and otherwise with the chance that keeps the class an even sample
    of all that it was `offered`. Room is always made in a largest class. Readings that memory
    already holds get the new label only if it `corrects`. `queue` and `sizes` are scratch.
    """
    arrival, newest, free = 0, book[0]["reading_version"], 0
    for entry in book:
        arrival, newest = max(arrival, entry["arrival"] + 1), max(newest, entry["reading_version"])
    queue[:], sizes[:], recent = FREE, 0, len(queue)
    for slot, entry in enumerate(book):
        if entry["arrival"] >= max(arrival - recent, 0):
            queue[entry["arrival"] % recent] = slot
        elif entry["arrival"] != FREE:
            sizes[entry["group"]] += 1

    for new, target in enumerate(new_targets):
        frame, reading_version = new_frames[new], new_reading_versions[new]
        group = int(target) if grouped else 0
        earlier = _earlier(book, reading_version) if reading_version <= newest else NEW
        if earlier != NEW:
            slot = slots[new] = earlier if corrects and targets[earlier] != target else REPEAT
            if slot != REPEAT:
                if book[slot]["arrival"] < arrival - recent:
                    sizes[book[slot]["group"]] -= 1
                    sizes[group] += 1
                book[slot]["group"], targets[slot] = group, target
            continue

        senior = queue[arrival % recent]
        if senior != FREE:
            sizes[book[senior]["group"]] += 1
            offered[book[senior]["group"]] += 1
        while free < len(book) and book[free]["arrival"] != FREE:
            free += 1
        slot = free
        if slot == len(book):
            slot = _make_room(book, senior, arrival - recent, sizes, offered, dice)
            sizes[book[slot]["group"]] -= 1
        entry = book[slot]
        entry["arrival"], entry["frame"], entry["reading_version"] = arrival, frame, reading_version
        entry["group"], targets[slot] = group, target
        queue[arrival % recent] = slots[new] = slot
        arrival, newest = arrival + 1, max(newest, reading_version)
