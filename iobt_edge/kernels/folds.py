"""Choosing a member's training frames, dividing them into folds, and counting held-out hits."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, kernel, lean_kernel
from iobt_edge.kernels.trees.split import MAX_CLASSES


@kernel
def complete_slots(values: Readings, columns: Indices, slots: Indices) -> Indices:
    """Those of `slots` that have a reading in every one of `columns`."""
    kept, size = np.empty_like(slots), 0
    for slot in slots:
        complete = True
        for column in columns:
            complete &= not np.isnan(values[np.uint64(slot), np.uint64(column)])
        kept[size] = slot
        size += complete
    return kept[:size]


@kernel
def time_folds(classes: Indices, sizes: Indices, count: int, blocks: int) -> Indices:
    """Each frame's fold, for stratified blocked cross-validation. `classes` is in time order.

    Each class, of `sizes[class]` frames, is cut into `count * blocks` contiguous blocks, which go
    to the folds round-robin. Neighbouring frames are alike, so shuffling would inflate scores.
    """
    folds, seen = np.empty_like(classes), np.zeros_like(sizes)
    for frame, code in enumerate(classes):
        block = np.uint32(seen[code] * min(count * blocks, sizes[code])) // np.uint32(sizes[code])
        folds[frame] = np.uint32(code + block) % np.uint32(count)
        seen[code] += 1
    return folds


@kernel
def hold_out_runs(classes: Indices, runs: Indices, count: int, fewest: int, folds: Indices) -> None:
    """Give whole runs to the `folds` in turn, class by class. Frames are in time order.

    A class with fewer runs than `fewest` keeps the folds that it has.
    """
    sizes, latest = np.zeros(MAX_CLASSES, np.int64), -1
    for frame in range(len(runs)):
        sizes[classes[frame]] += runs[frame] != latest
        latest = runs[frame]
    turns, earlier = np.zeros(MAX_CLASSES, np.int64), 0
    for code in range(MAX_CLASSES):
        turns[code], earlier = earlier, earlier + sizes[code]
    latest = fold = -1
    for frame in range(len(runs)):
        code = classes[frame]
        if runs[frame] != latest:
            latest, fold = runs[frame], turns[code] % count
            turns[code] += 1
        if sizes[code] >= fewest:
            folds[frame] = fold


@lean_kernel
def count_hits(held_out: Readings, targets: Readings, right: Indices, tested: Indices) -> None:
    """Add, by class, the frames that were predicted rightly, and those predicted at all."""
    for frame in range(len(targets)):
        if not np.isnan(held_out[frame] + targets[frame]):
            right[int(targets[frame])] += held_out[frame] == targets[frame]
            tested[int(targets[frame])] += 1
