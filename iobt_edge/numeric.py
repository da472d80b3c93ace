"""Small NumPy helpers: padding, sampling, standardising, distances, inverses and skill."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge import blas
from iobt_edge.kernels import Indices, Mask, Readings, Reals
from iobt_edge.kernels.standardise import add_readings, add_squares, gather, standardise

Numbers = NDArray[np.floating[Any]]

MAX_DIRECT_INVERSE = 64  # rows of a matrix that LAPACK inverts faster than blocks do


def ensure_width(table: Readings, width: int, rows: int) -> Readings:
    """`table`, or if it is narrower than `width` a copy of its first `rows`, padded with NaN.

    The copy has room to grow, so that it is seldom made, and its other rows take no memory until
    they are written.
    """
    old = table.shape[1]
    if old >= width:
        return table
    wider = np.zeros((len(table), max(width, old + old // 8)), table.dtype)
    wider[:rows, :old], wider[:rows, old:] = table[:rows], np.nan
    return wider


def blank(values: Readings) -> Mask:
    """The rows that hold no reading."""
    return np.asarray(np.isnan(values).all(axis=1))


def pad_columns(array: NDArray[Any], width: int, fill: float) -> NDArray[Any]:
    """`array`, or a copy of it padded with `fill` if its last axis is shorter than `width`."""
    old = array.shape[-1]
    if old >= width:
        return array
    wider = np.full((*array.shape[:-1], width), fill, array.dtype)
    wider[..., :old] = array
    return wider


def evenly(items: Indices, most: int) -> Indices:
    """Every so many of `items`, so that there are at `most` so many."""
    return np.ascontiguousarray(items[:: 1 + len(items) // (most + 1)])


class Moments(NamedTuple):
    """By column. The mean and variance of one that has no readings are NaN."""

    counts: Reals
    means: Reals
    variances: Reals


def means_of(values: Readings, rows: Indices) -> tuple[Reals, Reals]:
    """By column, the number of readings in these rows, and their mean or NaN."""
    counts, totals = np.zeros((2, values.shape[1]))
    add_readings(values, rows, counts, totals)
    return counts, totals / np.where(counts, counts, np.nan)


def moments(values: Readings, rows: Indices) -> Moments:
    """Of the readings in these rows."""
    counts, means = means_of(values, rows)
    add_squares(values, rows, means, squares := np.zeros(len(means)))
    return Moments(counts, means, squares / np.where(counts, counts, np.nan))


def gathered(values: Readings, rows: Indices, columns: Indices) -> Readings:
    """`values[np.ix_(rows, columns)]`, several times faster."""
    gather(values, rows, columns, table := np.empty((len(rows), len(columns)), np.float32))
    return table


def standardise_in_place(table: Readings) -> None:
    """Turn each column into z-scores, which are 0 where it is missing or constant."""
    _, means, variances = moments(table, np.arange(len(table)))
    standardise(table, means, 1 / np.sqrt(np.where(variances > 1e-60, variances, np.inf)))


def standardised(points: Numbers) -> Readings:
    """The same, on a copy."""
    standardise_in_place(table := np.array(points, np.float32, order="C"))
    return table


@blas.single_threaded()
def squared_distances(points: Readings, others: Readings) -> Readings:
    squares = (points**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.asarray((squares - 2 * points @ others.T).clip(min=0))


def inverse_of_covariance(matrix: Reals) -> Reals:
    """Of a well-conditioned one, by blocks and their Schur complement.

    That is nearly all matrix products, and so takes half as long as NumPy's, by LU decomposition.
    """
    if len(matrix) <= MAX_DIRECT_INVERSE:
        direct = np.linalg.inv(matrix)
        return np.asarray((direct + direct.T) / 2)  # the steps below would magnify any asymmetry
    first, rest = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
    inverse, leading = np.empty_like(matrix), inverse_of_covariance(matrix[first, first])
    slopes = leading @ matrix[first, rest]
    inverse[rest, rest] = inverse_of_covariance(matrix[rest, rest] - matrix[rest, first] @ slopes)
    inverse[first, rest] = corner = -slopes @ inverse[rest, rest]
    inverse[rest, first], inverse[first, first] = corner.T, leading - corner @ slopes.T
    return inverse


def skill(guesses: Numbers, targets: Numbers, numeric: bool) -> float:
    """1 if the guesses are right, and 0 if they do no better than the targets in another order."""
    if numeric:
        errors = guesses.astype(np.float64) - targets
        return float(1 - np.mean(errors**2) / max(2 * targets.var(dtype=np.float64), 1e-300))
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    if len(shares) <= 1:
        return 0.0
    return float(1 - np.mean(guesses != targets) / max(1 - shares @ shares, 1e-9))
