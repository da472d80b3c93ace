"""Choosing where to split a tree's node: the best of a few random cuts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, Reals, inner_kernel, lean_kernel
from iobt_edge.kernels.dice import Dice, below, uniform

SAMPLE = 64  # frames that one split looks at, however many the node holds: the bits in a word
SLANTED = -1  # in place of a feature: the cut is across a weighted sum of all of them
MIN_SLANT_FRAMES = 16
RIDGE = 0.01  # keeps the fit steady where features are nearly collinear
MAX_CLASSES = 256


class Bench(NamedTuple):
    """Scratch space, so that choosing a split allocates nothing."""

    values: Reals  # features by sampled frames, with one more row for a weighted sum
    targets: Reals
    gram: Reals
    members: NDArray[np.uint64]  # by class, a bit for each sampled frame
    counts: Reals  # by class


def new_bench(features: int) -> Bench:
    return Bench(
        np.empty((features + 1, SAMPLE)),
        np.empty(SAMPLE),
        np.empty((features + 1, features + 1)),
        np.empty(MAX_CLASSES, np.uint64),
        np.empty(MAX_CLASSES),
    )


@inner_kernel
def project(row: Readings, feature: int, slant: Readings) -> float:
    """A frame's position along the direction of a cut."""
    if feature != SLANTED:
        return float(row[feature])
    position = 0.0
    for column in range(len(slant)):
        position += np.float64(slant[column]) * row[column]
    return position


@inner_kernel
def _unlike(targets: Reals, size: int, first: int, dice: Dice) -> int:
    """A random sampled frame whose target differs from that of `first`. One exists."""
    other = below(dice, size)
    while targets[other] == targets[first]:
        other = other + 1 if other + 1 < size else 0
    return other


@inner_kernel
def _ones(bits: Any) -> int:
    """The number of bits that are set. The compiler knows this form as one instruction."""
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@inner_kernel
def _purity(positions: Reals, size: int, cut: float, classes: int, bench: Bench) -> float:
    """Rises as the cut lowers Gini impurity or, with no classes, squared error."""
    targets, above, sum_below, sum_above = bench.targets, 0, 0.0, 0.0
    if classes:
        high = np.uint64(0)
        for frame in range(size):
            high |= np.uint64(positions[frame] > cut) << np.uint64(frame)
        above = _ones(high)
        for members in bench.members[:classes]:
            sum_below += _ones(members & ~high) ** 2
            sum_above += _ones(members & high) ** 2
    else:
        for frame in range(size):
            side = int(positions[frame] > cut)
            sum_below += (1 - side) * (targets[frame] - targets[0])
            sum_above += side * (targets[frame] - targets[0])
            above += side
        sum_below, sum_above = sum_below**2, sum_above**2
    return sum_below / (size - above) + sum_above / above if 0 < above < size else -1.0


@inner_kernel
def _fit_slant(size: int, first: int, classes: int, bench: Bench, slant: Readings) -> None:
    """Ridge-regress the target, or being of the class of `first`, on the sampled features."""
    values, gram, last = bench.values, bench.gram, len(slant)
    for frame in range(size):
        target = bench.targets[frame]
        values[last, frame] = 1.0 * (target == bench.targets[first]) if classes else target
    for row in range(last):
        mean = 0.0
        for frame in range(size):
            mean += values[row, frame] - values[row, 0]  # exactly 0 for a constant feature
        mean = values[row, 0] + mean / size
        for column in range(row, last + 1):
            product = 0.0
            for frame in range(size):
                product += (values[row, frame] - mean) * (values[column, frame] - values[column, 0])
            gram[row, column] = gram[column, row] = product
        gram[row, row] = gram[row, row] * (1 + RIDGE) if gram[row, row] > 0 else np.inf
    for pivot in range(last):  # Gauss-Jordan; a positive definite matrix needs no pivoting
        for row in range(last):
            factor = gram[row, pivot] / gram[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot + 1, last + 1):
                gram[row, column] -= factor * gram[pivot, column]
    for row in range(last):
        slant[row] = gram[row, last] / gram[row, row]


@lean_kernel
def choose_split(
    values: Readings,
    targets: Readings,
    slots: Indices,
    classes: int,
    cuts: int,
    slanted_cuts: int,
    dice: Dice,
    bench: Bench,
    slant: Readings,
) -> tuple[int, float]:
    """A feature (or SLANTED, with weights left in `slant`) and a cut; NaN if none is found.

    Each cut falls between two frames with different targets, so it needs no notion of scale
    and an outlier cannot stretch it.
    """
    odd = 1
    while odd < len(slots) and targets[slots[odd]] == targets[slots[0]]:
        odd += 1
    if odd == len(slots):
        return 0, np.nan
    size, features = min(len(slots), SAMPLE), len(slant)
    bench.members[:classes] = 0
    for frame in range(size):
        pick = frame
        if size < len(slots):  # a lone dissenter must not be missed
            pick = frame * odd if frame < 2 else below(dice, len(slots))
        bench.targets[frame] = targets[slots[pick]]
        if classes:
            bench.members[int(targets[slots[pick]])] |= np.uint64(1) << np.uint64(frame)
        for feature in range(features):
            bench.values[feature, frame] = values[slots[pick], feature]

    if size < MIN_SLANT_FRAMES or features == 1:
        slanted_cuts = 0
    anchor = below(dice, size)
    if slanted_cuts:
        _fit_slant(size, anchor, classes, bench, slant)
        for frame in range(size):
            position = 0.0
            for feature in range(features):
                position += np.float64(slant[feature]) * bench.values[feature, frame]
            bench.values[features, frame] = position

    best_feature, best_cut, best = 0, np.nan, -1.0
    for attempt in range(cuts + slanted_cuts):
        first = below(dice, size)
        second = _unlike(bench.targets, size, first, dice)
        feature = features
        if attempt < cuts:
            feature = below(dice, features)
            for _ in range(features):
                if bench.values[feature, first] != bench.values[feature, second]:
                    break
                feature = (feature + 1) % features
        positions = bench.values[feature]
        cut = positions[first] + uniform(dice) * (positions[second] - positions[first])
        purity = _purity(positions, size, cut, classes, bench)
        if purity > best:
            best_feature, best_cut, best = feature if attempt < cuts else SLANTED, cut, purity
    return best_feature, best_cut
