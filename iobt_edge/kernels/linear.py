"""Predicts with a linear model, and with its refits that each lack a fold."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals, lean_kernel

MAX_Z = 8  # deviations from the taught mean, beyond which a reading counts no further


@lean_kernel
def predict_linear(
    values: Readings, columns: Indices, centres: Reals, scales: Reals, fits: Reals, out: Reals
) -> None:
    """Write, by frame, the first fit's number and the jackknife standard error from the others.

    A row of `fits` has a weight for each column's z-score, and then the intercept.
    """
    for frame in range(len(values)):
        first = squares = 0.0
        for place, fit in enumerate(fits):
            number = fit[-1]
            for feature, column in enumerate(columns):
                score = (values[frame, column] - centres[feature]) * scales[feature]
                number += fit[feature] * (np.sign(score) * MAX_Z if abs(score) > MAX_Z else score)
            first = first if place else number
            squares += (number - first) ** 2
        out[frame, 0], out[frame, 1] = first, np.sqrt(squares)
