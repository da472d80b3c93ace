"""Plain nearest neighbours, for the rare questions that need them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Readings

Numbers = NDArray[np.floating[Any]]


def standardised(rows: Numbers) -> Readings:
    """Each column in deviations from its mean; 0 where it is missing or constant."""
    known = np.ma.masked_invalid(rows.astype(np.float64))
    return np.asarray(((known - known.mean(axis=0)) / known.std(axis=0)).filled(0), np.float32)


def squared_distances(points: Readings, others: Readings) -> Readings:
    squares = (points**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.asarray((squares - 2 * points @ others.T).clip(min=0))


def skill(guesses: Numbers, targets: Numbers, numeric: bool) -> float:
    """1 if the guesses are right, and 0 if they do no better than the targets in another order."""
    if numeric:
        errors = guesses.astype(np.float64) - targets
        return float(1 - np.mean(errors**2) / max(2 * targets.var(dtype=np.float64), 1e-300))
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    return (
        float(1 - np.mean(guesses != targets) / max(1 - shares @ shares, 1e-9))
        if len(shares) > 1
        else 0.0
    )
