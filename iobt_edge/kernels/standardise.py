"""Z-scores that skip missing values."""

import numpy as np

from iobt_edge.kernels import Readings, lean_kernel


@lean_kernel
def standardise(rows: Readings, scales: Readings) -> None:
    """Turn each row into z-scores, 0 where missing. `scales` gets one over each deviation."""
    for place, row in enumerate(rows):
        count, origin, total, squares = 0, np.nan, 0.0, 0.0
        for value in row:
            if not np.isnan(value):
                origin = origin if count else value  # so that a constant leaves exactly 0
                count, total, squares = (
                    count + 1,
                    total + (value - origin),
                    squares + (value - origin) ** 2,
                )
        mean = total / max(count, 1)
        deviation = np.sqrt(max(squares / max(count, 1) - mean**2, 0.0))
        scale = scales[place] = 1 / deviation if deviation > 1e-30 else 0.0
        for frame in range(len(row)):
            row[frame] = 0 if np.isnan(row[frame]) else (row[frame] - origin - mean) * scale
