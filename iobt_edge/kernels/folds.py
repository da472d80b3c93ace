"""Choosing a member's training frames, and dividing them into folds for cross-validation."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, kernel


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
