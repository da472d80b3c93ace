"""Choosing where to split a tree's node: the best of a few random cuts.

Up to 64 of the node's frames are laid on a bench, feature by feature. Any set of them is then one
word, a cut is one vector comparison, and counting a class on one side of it is one instruction.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, Reals, inlined_kernel, inner_kernel
from iobt_edge.kernels.rng import RngState, next_u64, part_below
from iobt_edge.kernels.simd import (
    LANES,
    above,
    dot64,
    equal,
    first_of,
    free_above,
    size_of,
    sum_of,
    turn,
)

Frames = Any  # a set of the frames on the bench
SLANT, TARGET = -2, -1  # rows of the bench, after the features
MIN_SLANT_FRAMES = 16
RIDGE = 0.01  # keeps the fit steady where features are nearly collinear
MAX_CLASSES = 256
ONE = np.uint64(1)


class Bench(NamedTuple):
    """Scratch space, so that choosing a split allocates nothing."""

    values: Readings  # by row and frame: the features, a weighted sum of them, and the target
    centred: Readings  # the same, less one frame's, and 0 outside the node
    gram: Reals
    members: NDArray[np.uint64]  # the frames of each class that the node holds
    picks: Indices  # the slot of each frame


def padded(features: int) -> int:
    return -(-features // 8) * 8


def new_bench(features: int) -> Bench:
    values, centred = np.zeros((2, padded(features) + 2, LANES), np.float32)
    gram, members = np.empty((features + 2, features + 1)), np.empty(LANES, np.uint64)
    return Bench(values, centred, gram, members, np.zeros(LANES, np.int64))


@inlined_kernel
def lay_out(
    values: Readings, targets: Readings, slots: Indices, odd: int, dice: RngState, bench: Bench
) -> Frames:
    """Put all of the `slots` on the bench, or a sample with the first and the `odd` one in it."""
    picks, size = bench.picks, min(len(slots), LANES)
    if len(slots) > LANES:
        for frame in range(0, LANES, 4):
            bits = next_u64(dice)
            for part in range(4):
                picks[frame + part] = slots[np.uint64(part_below(bits, part, len(slots)))]
        picks[0], picks[1] = slots[0], slots[odd]
    for frame in range(size):
        if len(slots) <= LANES:
            picks[frame] = slots[frame]
        bench.values[TARGET, frame] = targets[np.uint64(picks[frame])]
    for frame in range(0, size, 8):
        for feature in range(0, values.shape[1], 8):
            turn(values, picks, frame, feature, bench.values)
    return ~np.uint64(0) >> np.uint64(LANES - size)


@inner_kernel
def _one_of(frames: Frames, bits: Any, part: int) -> int:
    """The first frame from a random place among them on."""
    low = first_of(frames)
    start = low + part_below(bits, part, LANES - free_above(frames) - low)
    return start + first_of(frames >> np.uint64(start))


@inner_kernel
def _centre(row: Readings, origin: float, frames: Frames, out: Readings) -> None:
    """Taking a frame's own value off leaves exactly 0 for a feature that is constant."""
    for lane in range(LANES):
        apart = row[lane] - origin
        out[lane] = apart if frames >> np.uint64(lane) & ONE else np.float32(0)


@inner_kernel
def _fit_slant(frames: Frames, anchor: int, classes: int, bench: Bench, slant: Readings) -> None:
    """Ridge-regress the target, or being of the anchor's class, on the features."""
    values, centred, gram = bench.values, bench.centred, bench.gram
    last, sums, size = len(gram) - 2, gram[-1], size_of(frames)
    for row in range(last):
        _centre(values[row], values[row, anchor], frames, centred[row])
    _centre(values[TARGET], values[TARGET, anchor], frames, centred[last])
    for lane in range(LANES if classes else 0):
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
    positions = values[SLANT]
    positions[:] = slant[:] = 0
    for row in range(last - 1, -1, -1):
        rest = gram[row, last]
        for column in range(row + 1, last):
            rest -= gram[row, column] * slant[column]
        weight = slant[row] = np.float32(rest * gram[row, row])
        for lane in range(LANES):
            positions[lane] += weight * values[row, lane]


@inlined_kernel
def _class_purity(frames: Frames, high: Frames, members: NDArray[np.uint64]) -> float:
    """Rises as a cut lowers Gini impurity, up to the number of frames."""
    below = over = 0
    for own in members:
        below += size_of(own & ~high) ** 2
        over += size_of(own & high) ** 2
    return below / size_of(frames & ~high) + over / size_of(high)


@inner_kernel
def _number_purity(frames: Frames, high: Frames, targets: Readings) -> float:
    """Rises as a cut lowers squared error."""
    low = frames & ~high
    below, over = np.float64(sum_of(targets, low)), np.float64(sum_of(targets, high))
    return float(below * below / size_of(low) + over * over / size_of(high))


@inner_kernel
def choose_split(
    frames: Frames,
    classes: int,
    cuts: int,
    slanted_cuts: int,
    dice: RngState,
    bench: Bench,
    slant: Readings,
) -> tuple[int, np.float32, Frames]:
    """A row of the bench, a cut, and the frames above it: none, if no cut was found.

    If the row is SLANT, its weights are left in `slant`. Each cut falls between two frames with
    different targets, so it needs no notion of scale and an outlier cannot stretch it.
    """
    values, targets, features = bench.values, bench.values[TARGET], len(bench.gram) - 2
    best_row, best_cut, best_high, best = 0, np.float32(0), np.uint64(0), -1.0
    kinds, rest = 0, frames
    while rest and (classes or kinds < 2):
        bench.members[kinds] = rest & equal(targets, 0, targets[first_of(rest)])
        rest &= ~bench.members[kinds]
        kinds += 1
    if kinds < 2:
        return best_row, best_cut, best_high
    if not classes:
        _centre(targets, targets[first_of(frames)], frames, bench.centred[TARGET])
    if size_of(frames) < MIN_SLANT_FRAMES or features == 1:
        slanted_cuts = 0

    for attempt in range(cuts + slanted_cuts):
        bits = next_u64(dice)
        first = _one_of(frames, bits, 0)
        second = _one_of(frames & ~equal(targets, 0, targets[first]), bits, 1)
        row = SLANT if attempt >= cuts else part_below(bits, 2, features)
        if attempt == cuts:
            _fit_slant(frames, first, classes, bench, slant)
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
            if classes:
                purity = _class_purity(frames, high, bench.members[:kinds])
            else:
                purity = _number_purity(frames, high, bench.centred[TARGET])
            if purity > best:
                best_row, best_cut, best_high, best = row, cut, high, purity
                if classes and purity >= size_of(frames):
                    break
    return best_row, best_cut, best_high
