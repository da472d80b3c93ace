"""Quantile bins of a table's columns."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, kernel, lean_kernel
from iobt_edge.kernels.simd import transpose8

BINS = 8


@lean_kernel
def by_column(values: Readings, slots: Indices, out: Readings) -> None:
    """Copy these frames to `out`, transposed. Sixteen at a time fill a cache line of each row."""
    frames, columns = len(slots) // 8 * 8, values.shape[1] // 8 * 8  # that are in whole tiles
    for start in range(0, frames, 16):
        for column in range(0, columns, 8):
            for frame in range(start, min(start + 16, frames), 8):
                transpose8(values, slots, frame, column, out)
    for frame, slot in enumerate(slots):
        for column in range(columns if frame < frames else 0, values.shape[1]):
            out[column, frame] = values[slot, column]


@kernel
def quantile_edges(ordered: Readings) -> Readings:
    """Bin edges for each row of sorted values (NaN last), by row and edge.

    An edge only ever falls between two different values, so a switch that is nearly always
    on still gets a bin for off. Unused edges are infinite.
    """
    edges = np.full((len(ordered), BINS - 1), np.inf, np.float32)
    for column in range(len(ordered)):
        values = ordered[column]
        size = len(values)
        while size and np.isnan(values[size - 1]):
            size -= 1
        used = start = 0  # edges placed, and where the open bin starts
        step = 1
        while step < size and used < BINS - 1:
            goal = start + (size - start) / (BINS - used)
            if step < int(goal) - 1 and values[int(goal) - 1] > values[int(goal) - 2]:
                step = int(goal) - 1  # skip ahead: no earlier step is nearer to the goal
            if values[step] > values[step - 1]:
                following = step + 1
                while following < size and values[following] == values[step]:
                    following += 1
                if following == size or goal - step <= following - goal:
                    edges[column, used] = values[step - 1]
                    used, start = used + 1, step
            step += 1
    return edges
