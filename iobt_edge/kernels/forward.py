"""One step of forward selection for a ridge regression, cross-validated on blocks of frames.

Every column, the targets too, is kept as its residual after regression on the chosen columns.
Choosing one more is then a step of Gram-Schmidt on sums of products, which reads no frame. Each
held-out block has its own regression, with sums over the frames that it learns from (TRAIN) and
over those that it is tested on (TEST).
"""

from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Indices, Readings, inner_kernel, lean_kernel

TRAIN, TEST = 0, 1


class Residuals(NamedTuple):
    """Sums of products of the residuals. Each array is by held-out block first and column last."""

    squares: Readings  # by TRAIN or TEST
    with_targets: Readings  # by target, then TRAIN or TEST. The targets are the last columns
    with_chosen: Readings  # by step, then TRAIN or TEST: with that step's column, as it was then
    slopes: Readings  # by step: on that step's column


@inner_kernel
def _project(sums: Readings, column: int, chosen: int, slopes: Readings, by: Readings) -> None:
    """Update the `sums` of one column with each, as all lose their `slopes` times a chosen one.

    `by` has the sums of the chosen column with each.
    """
    train, test, chosen_train, chosen_test = sums[TRAIN], sums[TEST], by[TRAIN], by[TEST]
    slope = slopes[column]
    left = chosen_test[column] - slope * chosen_test[chosen]
    for other in range(len(slopes)):
        train[other] -= slope * chosen_train[other]
        test[other] -= slope * chosen_test[other] + left * slopes[other]


@lean_kernel
def regress_out(
    residuals: Residuals,
    chosen: Indices,
    step: int,
    products: Readings,
    penalties: Readings,
    gains: Readings,
) -> float:
    """Add `chosen[step]` to the regression, and return the held-out squared error.

    `products` has that column's sums with each raw column, by block and then in all. The first
    step is the intercept, which has no penalty. `gains` gets what adding each would take off.
    """
    column, error = chosen[step], 0.0
    gains[:] = 0
    for block in range(len(penalties)):
        history, slopes = residuals.with_chosen[block], residuals.slopes[block]
        sums, slope, penalty = history[step], slopes[step], penalties[block]
        within, in_all = products[block], products[len(penalties)]
        for other in range(len(gains)):
            sums[TRAIN, other], sums[TEST, other] = in_all[other] - within[other], within[other]
        for earlier in range(step):
            _project(sums, column, chosen[earlier], slopes[earlier], history[earlier])

        scale = np.float32(1 / (sums[TRAIN, column] + (penalty if step else 1e-9)))
        train, test = residuals.squares[block, TRAIN], residuals.squares[block, TEST]
        own = sums[TEST, column]
        for other in range(len(gains)):
            slope[other] = each = sums[TRAIN, other] * scale
            train[other] -= each * sums[TRAIN, other]
            test[other] -= each * (sums[TEST, other] + sums[TEST, other] - each * own)

        targets = residuals.with_targets[block]
        for place in range(len(targets)):
            target, crossed = len(gains) - len(targets) + place, targets[place]
            _project(crossed, target, column, slope, sums)
            error += test[target]
            for other in range(len(gains)):
                added, held_out = (
                    crossed[TRAIN, other] / (train[other] + penalty),
                    crossed[TEST, other],
                )
                gains[other] += added * (held_out + held_out - added * test[other])
    return error
