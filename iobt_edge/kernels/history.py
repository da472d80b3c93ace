"""Copying frames into and out of a ring buffer, in which the frame `first` has row 0."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, lean_kernel


@lean_kernel
def store_frames(
    ring_versions: Indices,
    ring_times: Reals,
    ring: Readings,
    first: int,
    seqs: Indices,
    versions: Indices,
    times: Reals,
    values: Readings,
) -> None:
    """Columns of the ring that the frames lack become NaN."""
    for frame, seq in enumerate(seqs):
        row = (seq - first) % len(ring)
        ring_versions[row], ring_times[row] = versions[frame], times[frame]
        for column in range(values.shape[1]):
            ring[row, column] = values[frame, column]
        for column in range(values.shape[1], ring.shape[1]):
            ring[row, column] = np.nan


@lean_kernel
def load_frames(
    ring_versions: Indices,
    ring_times: Reals,
    ring: Readings,
    first: int,
    left_out: Mask,
    seqs: Indices,
    versions: Indices,
    times: Reals,
    values: Readings,
) -> None:
    """The columns that are `left_out` become NaN."""
    for frame, seq in enumerate(seqs):
        row = (seq - first) % len(ring)
        versions[frame], times[frame] = ring_versions[row], ring_times[row]
        for column in range(values.shape[1]):
            value = ring[row, column]
            values[frame, column] = np.float32(np.nan) if left_out[column] else value


@lean_kernel
def copy_columns(
    ring: Readings, first: int, seqs: Indices, values: Readings, columns: Indices, to_ring: bool
) -> None:
    for frame, seq in enumerate(seqs):
        stored, given = ring[(seq - first) % len(ring)], values[frame]
        source, target = (given, stored) if to_ring else (stored, given)
        for column in columns:
            target[np.uint64(column)] = source[np.uint64(column)]
