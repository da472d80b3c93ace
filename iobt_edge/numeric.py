"""Small NumPy helpers: padding, standardising, distances and skill."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Mask, Readings
from iobt_edge.kernels.standardise import standardise

Numbers = NDArray[np.floating[Any]]


def ensure_width(table: Readings, width: int, rows: int) -> Readings:
    """`table`, or if it is narrower than `width` a copy of its first `rows`, padded with NaN.

    The copy has room to grow, so that it is seldom made, and its other rows take no memory until
    they are written.
    """
    old = table.shape[1]
    if old >= width:
        return table
    wider = np.zeros((len(table), max(width, old + old // 4)), table.dtype)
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


def standardised_rows(rows: Numbers) -> tuple[Readings, Readings]:
    """Each row as deviations from its mean, 0 where missing; and one over its deviation."""
    standard, scales = np.array(rows, np.float32, order="C"), np.empty(len(rows), np.float32)
    standardise(standard, scales)
    return standard, scales


def standardised(points: Numbers) -> Readings:
    """The same for each column, without the scales."""
    return standardised_rows(points.T)[0].T


def squared_distances(points: Readings, others: Readings) -> Readings:
    squares = (points**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.asarray((squares - 2 * points @ others.T).clip(min=0))


def skill(guesses: Numbers, targets: Numbers, numeric: bool) -> float:
    """1 if the guesses are right, and 0 if they do no better than the targets in another order."""
    if numeric:
        errors = guesses.astype(np.float64) - targets
        return float(1 - np.mean(errors**2) / max(2 * targets.var(dtype=np.float64), 1e-300))
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    if len(shares) <= 1:
        return 0.0
    return float(1 - np.mean(guesses != targets) / max(1 - shares @ shares, 1e-9))
