"""Choosing where to split a tree's node: the best of a few random cuts.

Up to 64 of the node's frames are copied to scratch space, one row for each feature. A set of them
is then a 64-bit mask, a cut is one vector comparison, and counting a class is one instruction.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, Reals, inlined_kernel, inner_kernel, simd
from iobt_edge.kernels.rng import RngState, next_u64, part_below
from iobt_edge.kernels.simd import LANES, above, dot64, equal, first_of, size_of, sum_of

FrameSet = Any  # a bit mask over the frames in scratch space
PROJECTION, TARGET = -2, -1  # the rows of `Scratch.values` that follow the features
MIN_OBLIQUE_FRAMES = 16  # with fewer, a fitted direction is mostly noise
RIDGE = 0.01  # keeps the fit steady where features are nearly collinear
MAX_CLASSES = 256
ONE = np.uint64(1)


class Scratch(NamedTuple):
    """Scratch space, so that choosing a split allocates nothing."""

    values: Readings  # by row and frame: the features, a weighted sum of them, and the target
    centred: Readings  # the same minus one frame's values, and 0 outside the node
    gram: Reals
    class_sets: NDArray[np.uint64]  # the frames of each class that the node holds
    picks: Indices  # the slot of each frame


def padded(features: int) -> int:
    return -(-features // 8) * 8


def new_scratch(features: int) -> Scratch:
    values, centred = np.zeros((2, padded(features) + 2, LANES), np.float32)
    gram, class_sets = np.zeros((features + 2, features + 1)), np.zeros(LANES, np.uint64)
    return Scratch(values, centred, gram, class_sets, np.zeros(LANES, np.int64))


@inlined_kernel
def gather(
    values: Readings,
    targets: Readings,
    slots: Indices,
    unlike: int,
    rng: RngState,
    scratch: Scratch,
) -> FrameSet:
    """Copy `slots` to scratch; if too many, a sample that includes the first and `unlike`."""
    picks, size = scratch.picks, min(len(slots), LANES)
    if len(slots) > LANES:
        for frame in range(0, LANES, 4):
            bits = next_u64(rng)
            for part in range(4):
                picks[frame + part] = slots[np.uint64(part_below(bits, part, len(slots)))]
        picks[0], picks[1] = slots[0], slots[unlike]
    for frame in range(size):
        if len(slots) <= LANES:
            picks[frame] = slots[frame]
        scratch.values[TARGET, frame] = targets[np.uint64(picks[frame])]
    for frame in range(0, size, 8):
        for feature in range(0, values.shape[1], 8):
            simd.transpose8(values, picks, frame, feature, scratch.values)
    return ~np.uint64(0) >> np.uint64(LANES - size)


@inner_kernel
def _one_of(frames: FrameSet, bits: Any, part: int) -> int:
    """A random frame of the set: the first at or after a random position."""
    low = first_of(frames)
    start = low + part_below(bits, part, LANES - simd.leading_zeros(frames) - low)
    return start + first_of(frames >> np.uint64(start))


@inner_kernel
def _centre(row: Readings, origin: float, frames: FrameSet, out: Readings) -> None:
    """Subtract one frame's value rather than the mean, so a constant feature becomes exactly 0."""
    for lane in range(LANES):
        apart = row[lane] - origin
        out[lane] = apart if frames >> np.uint64(lane) & ONE else np.float32(0)


@inner_kernel
def _fit_direction(
    frames: FrameSet, anchor: int, classify: bool, scratch: Scratch, direction: Readings
) -> None:
    """Ridge-regress the target, or membership of the anchor's class, on the features."""
    values, centred, gram = scratch.values, scratch.centred, scratch.gram
    last, sums, size = len(gram) - 2, gram[-1], size_of(frames)
    for row in range(last):
        _centre(values[row], values[row, anchor], frames, centred[row])
    _centre(values[TARGET], values[TARGET, anchor], frames, centred[last])
    for lane in range(LANES if classify else 0):
        centred[last, lane] = centred[last, lane] != 0
    for row in range(last + 1):
        sums[row] = sum_of(centred[row], frames)
    for row in range(last):
        for column in range(row, last + 1):
            product = dot64(centred[row], centred[column], 0) - sums[row] * sums[column] / size
            gram[row, column] = product
        gram[row, row] = gram[row, row] * (1 + RIDGE) if gram[row, row] > 0 else np.inf
    for pivot in range(last):  # a positive definite matrix needs no pivoting, and stays symmetric
        gram[pivot, pivot] = 1 / gram[pivot, pivot]
        for row in range(pivot + 1, last):
            factor = gram[pivot, row] * gram[pivot, pivot]
            for column in range(row, last + 1):
                gram[row, column] -= factor * gram[pivot, column]
    positions = values[PROJECTION]
    positions[:] = direction[:] = 0
    for row in range(last - 1, -1, -1):
        rest = gram[row, last]
        for column in range(row + 1, last):
            rest -= gram[row, column] * direction[column]
        weight = direction[row] = np.float32(rest * gram[row, row])
        for lane in range(LANES):
            positions[lane] += weight * values[row, lane]


@inlined_kernel
def _class_purity(frames: FrameSet, high: FrameSet, class_sets: NDArray[np.uint64]) -> float:
    """Rises as a cut lowers Gini impurity, up to the number of frames."""
    below = over = 0
    for of_class in class_sets:
        below += size_of(of_class & ~high) ** 2
        over += size_of(of_class & high) ** 2
    return below / size_of(frames & ~high) + over / size_of(high)


@inner_kernel
def _number_purity(frames: FrameSet, high: FrameSet, targets: Readings) -> float:
    """Rises as a cut lowers squared error."""
    low = frames & ~high
    below, over = np.float64(sum_of(targets, low)), np.float64(sum_of(targets, high))
    return float(below * below / size_of(low) + over * over / size_of(high))


@inner_kernel
def choose_split(
    frames: FrameSet,
    classify: bool,
    cuts: int,
    oblique_cuts: int,
    rng: RngState,
    scratch: Scratch,
    direction: Readings,
) -> tuple[int, np.float32, FrameSet]:
    """A row of scratch, a threshold, and the frames above it, which are none if no cut was found.

    If the row is PROJECTION, its weights are left in `direction`. Each cut falls between two frames
    with different targets, so it needs no notion of scale and an outlier cannot stretch it.
    """
    values, targets, features = scratch.values, scratch.values[TARGET], len(scratch.gram) - 2
    best_row, best_cut, best_high, best = 0, np.float32(0), np.uint64(0), -1.0
    kinds, rest = 0, frames
    while rest and (classify or kinds < 2):
        scratch.class_sets[kinds] = rest & equal(targets, 0, targets[first_of(rest)])
        rest &= ~scratch.class_sets[kinds]
        kinds += 1
    if kinds < 2:
        return best_row, best_cut, best_high
    if not classify:
        _centre(targets, targets[first_of(frames)], frames, scratch.centred[TARGET])
    if size_of(frames) < MIN_OBLIQUE_FRAMES or features == 1:
        oblique_cuts = 0

    for attempt in range(cuts + oblique_cuts):
        bits = next_u64(rng)
        first = _one_of(frames, bits, 0)
        second = _one_of(frames & ~equal(targets, 0, targets[first]), bits, 1)
        row = PROJECTION if attempt >= cuts else part_below(bits, 2, features)
        if attempt == cuts:
            _fit_direction(frames, first, classify, scratch, direction)
        for _ in range(features if attempt < cuts else 0):
            if values[row, first] != values[row, second]:
                break
            row = row + 1 if row + 1 < features else 0
        one, other = values[row, first], values[row, second]
        low, top = min(one, other), max(one, other)
        cut = low + (top - low) * np.float32(part_below(bits, 3, 2**16) / 2**16)
        cut = cut if cut < top else low
        high = frames & above(values[row], 0, cut)
        if high and high != frames:
            if classify:
                purity = _class_purity(frames, high, scratch.class_sets[:kinds])
            else:
                purity = _number_purity(frames, high, scratch.centred[TARGET])
            if purity > best:
                best_row, best_cut, best_high, best = row, cut, high, purity
                if classify and purity >= size_of(frames):
                    break
    return best_row, best_cut, best_high
