"""Means, variances and z-scores of a table's columns, which skip missing values.

Inner loops run along a row, so that they vectorise.
"""

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals, lean_kernel


@lean_kernel
def gather(values: Readings, rows: Indices, columns: Indices, out: Readings) -> None:
    """Copy these rows and columns to the first columns of `out`."""
    for place in range(len(rows)):
        row, copy = values[rows[place]], out[place]
        for column in range(len(columns)):
            copy[column] = row[np.uint64(columns[column])]


@lean_kernel
def count_readings(values: Readings, rows: Indices, columns: Indices, counts: Indices) -> None:
    """Add, for each of these columns, the rows that have a reading."""
    for place in rows:
        for column in range(len(columns)):
            counts[column] += not np.isnan(values[place, np.uint64(columns[column])])


@lean_kernel
def add_readings(values: Readings, rows: Indices, counts: Reals, totals: Reals) -> None:
    """Count and sum each column's readings. In double precision, a constant's mean is exact."""
    for place in rows:
        row = values[place]
        for column in range(len(row)):
            missing = np.isnan(row[column])
            counts[column] += 0.0 if missing else 1.0
            totals[column] += 0.0 if missing else np.float64(row[column])


@lean_kernel
def add_squares(values: Readings, rows: Indices, means: Reals, squares: Reals) -> None:
    """Sum each column's squared deviations from its mean."""
    for place in rows:
        row = values[place]
        for column in range(len(row)):
            deviation = row[column] - means[column]
            squares[column] += 0.0 if np.isnan(deviation) else deviation * deviation


@lean_kernel
def standardise(table: Readings, means: Reals, scales: Reals) -> None:
    """Turn each reading into its z-score, or 0 if it is missing."""
    for place in range(len(table)):
        row = table[place]
        for column in range(len(row)):
            score = (row[column] - means[column]) * scales[column]
            row[column] = 0.0 if np.isnan(score) else score


@lean_kernel
def count_crossings(table: Readings, means: Reals, crossings: Indices) -> None:
    """Add, by column, the steps from one row to the next that cross the column's mean."""
    for place in range(1, len(table)):
        before, row = table[place - 1], table[place]
        for column in range(len(row)):
            crossings[column] += (before[column] > means[column]) != (row[column] > means[column])
