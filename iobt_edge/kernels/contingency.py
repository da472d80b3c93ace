"""Contingency tables counted from bit masks, and mutual information from them, in nats.

A set of frames has a bit for each frame, in as many 64-bit words as that takes. A cell of a table
is the size of the intersection of two sets: an AND and a population count for every 64 frames.

The tables of many columns lie side by side, so a row has BINS cells for each column in turn.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Counts, Indices, Readings, Reals, inner_kernel, lean_kernel
from iobt_edge.kernels.binning import BINS, by_column
from iobt_edge.kernels.simd import LANES, above, prefetch, size_of

FrameSets = NDArray[np.uint64]
TILE = 32  # columns that are worked on together, so that they stay in the CPU cache

# A count n has the term n log n in fixed point, above a few low bits that hold 1 if n > 0. So one
# integer sum gives both the information and its degrees of freedom, and terms cancel exactly.
UNIT, LOW_BITS = 2.0**-28, 14
_COUNTS = np.arange(2**16)
_N_LOG_N = np.rint(_COUNTS * np.log(_COUNTS.clip(1)) / UNIT).astype(np.int64)
TERMS = (_N_LOG_N << LOW_BITS) + (_COUNTS > 0)  # an argument: Numba caches no large globals
del _COUNTS, _N_LOG_N


class Scratch(NamedTuple):
    """Working space for the tables of up to TILE columns."""

    rows: Counts  # one for each class, or for each bin of another column
    pooled: Counts  # the same, summed over the classes
    margins: Counts
    sums: Indices  # of terms, by column
    totals: Indices  # frames, by column
    frames: FrameSets


def new_scratch(classes: int, words: int) -> Scratch:
    rows, pooled = np.empty((2, max(classes, BINS), TILE * BINS), np.uint16)
    sums, totals = np.empty((2, TILE), np.int64)
    margins, frames = np.empty(TILE * BINS, np.uint16), np.empty(words, np.uint64)
    return Scratch(rows, pooled, margins, sums, totals, frames)


@lean_kernel
def fill_bin_sets(
    values: Readings, slots: Indices, edges: Readings, tile: Readings, sets: FrameSets
) -> None:
    """Write, by word and cell, the frames in each bin of each column. A missing value is in none.

    `edges` is by column, and `tile` is working space for LANES frames of each.
    """
    for word in range(len(sets)):
        frames, cells = slots[word * LANES : (word + 1) * LANES], sets[word]
        everyone = ~np.uint64(0) >> np.uint64(LANES - len(frames))
        by_column(values, frames, tile)
        following = slots[(word + 1) * LANES : (word + 2) * LANES]
        for column in range(len(edges)):
            # A cache line holds 16 columns, so four frames a column fetch all the following ones.
            for frame in following[column % 16 * 4 :][:4]:
                prefetch(values, frame, column)
            rest = everyone & above(tile[column], 0, np.float32(-np.inf))
            for edge in range(BINS - 1):
                higher = rest & above(tile[column], 0, edges[column, edge])
                cells[np.uint64(column * BINS + edge)], rest = rest & ~higher, higher
            cells[np.uint64(column * BINS + BINS - 1)] = rest


@lean_kernel
def fill_class_sets(frames: Indices, classes: Indices, sets: FrameSets) -> None:
    """Add each of `frames` to `sets[labelling, class]`. `classes` is by labelling and place."""
    for labelling in range(len(classes)):
        for place in range(len(frames)):
            word, bit = np.uint64(frames[place] // LANES), np.uint64(frames[place] % LANES)
            sets[labelling, np.uint64(classes[labelling, place]), word] |= np.uint64(1) << bit


@inner_kernel
def _count_row(sets: FrameSets, frames: FrameSets, first: int, row: Counts) -> None:
    """Count `frames` in each bin of as many columns as `row` has room for, from the `first` on."""
    for cell in range(len(row)):
        row[cell] = 0
    for word in range(len(sets)):
        wanted, cells = frames[word], sets[word, first * BINS :]
        for cell in range(len(row) if wanted else 0):
            row[cell] += size_of(cells[cell] & wanted)


@inner_kernel
def _sum_terms(row: Counts, column: int, terms: Indices) -> tuple[int, int]:
    """The terms of one column's cells less the term of their total, and that total."""
    result = total = 0
    for cell in range(BINS):
        count = row[np.uint64(column * BINS + cell)]
        result, total = result + terms[count], total + count
    return result - terms[np.uint64(total)], total


@inner_kernel
def _add_information(
    rows: Counts, terms: Indices, correct: bool, scratch: Scratch, out: Reals
) -> None:
    """Add the mutual information between rows and bins, times the table's total, for each column.

    With `correct`, the Miller-Madow estimate of the small-sample bias is subtracted.
    """
    margins, sums = scratch.margins[: len(out) * BINS], scratch.sums
    margins[:] = 0
    sums[:] = 0
    for place in range(len(rows)):
        row = rows[place]
        for cell in range(len(margins)):
            margins[cell] += row[cell]
        for column in range(len(out)):
            sums[column] += _sum_terms(row, column, terms)[0]
    for column in range(len(out)):
        of_margins, scratch.totals[column] = _sum_terms(margins, column, terms)
        both = sums[column] - of_margins
        information = (both + 2 ** (LOW_BITS - 1)) >> LOW_BITS  # the low bits may be negative
        freedom = both - (information << LOW_BITS)
        out[column] += information * UNIT - correct * max(freedom, 0) / 2


@lean_kernel
def fill_relevances(
    sets: FrameSets,
    labellings: FrameSets,
    terms: Indices,
    correct: bool,
    scratch: Scratch,
    singles: Counts,
    out: Reals,
) -> None:
    """I(f;C) by labelling and column, over the frames that hold the column. `out` starts at 0.

    A labelling has the set of frames in each class. `singles` gets the first one's tables.
    """
    for first in range(0, out.shape[1], TILE):
        for trial in range(len(labellings)):
            classes, found = labellings[trial], out[trial, first : first + TILE]
            for code in range(len(classes)):
                row, kept = scratch.rows[code, : len(found) * BINS], singles[code, first * BINS :]
                _count_row(sets, classes[code], first, row)
                for cell in range(0 if trial else len(row)):
                    kept[cell] = row[cell]
            _add_information(scratch.rows[: len(classes)], terms, correct, scratch, found)
            for column in range(len(found)):
                found[column] /= max(scratch.totals[column], 1)


@inner_kernel
def _count_pairs(
    sets: FrameSets, frames: FrameSets, feature: int, first: int, width: int, scratch: Scratch
) -> int:
    """Count `frames` by a feature's bin against `width` columns, and add that to the pooled tables.

    Returns the number of rows, since a bin that holds none of the frames gets no row.
    """
    used = 0
    for own in range(BINS):
        found = np.uint64(0)
        for word in range(len(sets)):
            scratch.frames[word] = frames[word] & sets[word, feature * BINS + own]
            found |= scratch.frames[word]
        if found:
            row, pooled = scratch.rows[used, : width * BINS], scratch.pooled[own]
            _count_row(sets, scratch.frames, first, row)
            for cell in range(len(row)):
                pooled[cell] += row[cell]
            used += 1
    return used


@lean_kernel
def fill_dependences(
    sets: FrameSets,
    classes: FrameSets,
    features: Indices,
    ends: Indices,
    terms: Indices,
    correct: bool,
    scratch: Scratch,
    out: Reals,
) -> None:
    """I(f;g) and I(f;g) - I(f;g|C), for each of `features` with the columns before its end.

    `out` is by figure, place in `features` and column, and starts at 0. Both figures are infinite
    if no frame holds both features.
    """
    pooled = scratch.pooled[:BINS]
    for place in range(len(features)):
        for first in range(0, ends[place], TILE):
            width = min(ends[place] - first, TILE)
            shared, within = out[0, place, first:][:width], out[1, place, first:][:width]
            for own in range(BINS):
                pooled[own][:] = 0
            for code in range(len(classes)):
                used = _count_pairs(sets, classes[code], features[place], first, width, scratch)
                _add_information(scratch.rows[:used], terms, correct, scratch, within)
            _add_information(pooled, terms, correct, scratch, shared)
            for column in range(width):
                total = scratch.totals[column]
                within[column] = (shared[column] - within[column]) / total if total else np.inf
                shared[column] = shared[column] / total if total else np.inf
