"""Binned counts, and the mutual information that they hold. All information is in nats."""

import numpy as np

from iobt_edge.kernels import (
    Codes,
    Counts,
    Indices,
    Mask,
    Readings,
    Reals,
    inlined_kernel,
    inner_kernel,
    kernel,
    lean_kernel,
)

BINS = 8
MISSING = BINS  # counted like a bin, to spare a branch, and then left out of every sum
EMPTY = -1  # the class of a slot with no frame, and the column of a seat with no feature

_COUNTS = np.arange(2**16, dtype=np.float64)
N_LOG_N = _COUNTS * np.log(np.maximum(_COUNTS, 1))  # an argument: Numba caches no large globals


@kernel
def quantile_edges(ordered: Readings) -> Readings:
    """Bin edges for each row of sorted values (NaN last), as an array of edges by rows.

    An edge only ever falls between two different values, so a switch that is nearly always
    on still gets a bin for off. Unused edges are infinite.
    """
    edges = np.full((BINS - 1, len(ordered)), np.inf, np.float32)
    for column in range(len(ordered)):
        values = ordered[column]
        size = 0
        while size < len(values) and not np.isnan(values[size]):
            size += 1
        used = start = 0  # edges placed, and where the open bin starts
        step = 1
        while step < size and used < BINS - 1:
            if values[step] > values[step - 1]:
                following = step + 1
                while following < size and values[following] == values[step]:
                    following += 1
                goal = start + (size - start) / (BINS - used)
                if following == size or goal - step <= following - goal:
                    edges[used, column] = values[step - 1]
                    used, start = used + 1, step
            step += 1
    return edges


@lean_kernel
def encode(values: Readings, slots: Indices, edges: Readings, codes: Codes) -> None:
    for slot in slots:
        row, code = values[slot], codes[slot]
        for column in range(len(code)):
            value = row[column]
            below = np.int32(MISSING if np.isnan(value) else 0)
            for edge in range(BINS - 1):
                below = np.int32(below + (value > edges[edge, column]))
            code[column] = below


@lean_kernel
def count_singles(
    codes: Codes, classes: Indices, slots: Indices, step: int, singles: Counts
) -> None:
    """Add `step` to `singles[class, column, bin]` for the frame in each slot."""
    for slot in slots:
        table, code = singles[classes[slot]], codes[slot]
        for column in range(len(code)):
            table[column, code[column]] += step


@inner_kernel
def pair_index(first: int, second: int) -> int:
    """Where two seats' table is kept, given that `first < second`."""
    return second * (second - 1) // 2 + first


@lean_kernel
def count_pairs(seated: Codes, classes: Indices, wanted: Mask, step: int, pairs: Counts) -> None:
    """Add `step` to the flat class-by-bin-by-bin table of each pair with a `wanted` seat.

    `seated` is seats by frames, so that one small table at a time stays in the cache.
    Unsigned indices spare a check for negative ones.
    """
    for second in range(len(seated)):
        for first in range(second):
            if wanted[first] or wanted[second]:
                cells = pairs[pair_index(first, second)]
                for frame in range(len(classes)):
                    row = np.uint64(classes[frame]) * np.uint64(BINS + 1) + seated[first, frame]
                    cells[row * np.uint64(BINS + 1) + seated[second, frame]] += step


@inlined_kernel
def information(table: Counts, n_log_n: Reals, correct: bool) -> tuple[float, int]:
    """The mutual information of a table's rows and bins, times its count; and that count.

    With `correct`, less the Miller-Madow estimate of what a finite sample adds.
    """
    total, weighted, excess_cells = 0, 0.0, 1
    for row in range(table.shape[0]):
        margin, own = 0, 0.0  # a sum for each row, so that additions need not wait for each other
        for column in range(BINS):
            margin += table[row, column]
        for column in range(BINS if margin else 0):
            own += n_log_n[table[row, column]]
            excess_cells += table[row, column] > 0
        total += margin
        weighted += own - n_log_n[np.uint64(margin)]
        excess_cells -= margin > 0
    if total == 0:
        return 0.0, 0
    for column in range(BINS):
        margin = 0
        for row in range(table.shape[0]):
            margin += table[row, column]
        weighted -= n_log_n[np.uint64(margin)]
        excess_cells -= margin > 0
    return weighted + n_log_n[total] - correct * max(excess_cells, 0) / 2, total


@kernel
def relevances(singles: Counts, n_log_n: Reals, correct: bool) -> Reals:
    """I(f;C) of each column, over the frames that hold it."""
    result = np.zeros(singles.shape[1])
    for column in range(len(result)):
        weighted, total = information(singles[:, column], n_log_n, correct)
        result[column] = weighted / max(total, 1)
    return result


@kernel
def shifted_relevances(
    codes: Codes, classes: Indices, slots: Indices, shifts: Indices, singles: Counts, n_log_n: Reals
) -> Reals:
    """By trial and column, with each piece of the `slots` given the classes from `shifts` later.

    `singles` is scratch.
    """
    trials, pieces = shifts.shape
    result, moved = np.empty((trials, singles.shape[1])), np.empty_like(classes)
    for trial in range(trials):
        for piece in range(pieces):
            for place in range(piece * len(slots) // pieces, (piece + 1) * len(slots) // pieces):
                other = place + shifts[trial, piece]
                moved[slots[place]] = classes[slots[other - len(slots) * (other >= len(slots))]]
        singles[:] = 0
        count_singles(codes, moved, slots, +1, singles)
        for column, relevance in enumerate(relevances(singles, n_log_n, True)):
            result[trial, column] = relevance
    return result


@kernel
def redundancies(pairs: Counts, seats: int, n_log_n: Reals, correct: bool) -> Reals:
    """I(f;g) - I(f;g|C) of each two seats. Infinite for two that no frame holds together."""
    result = np.zeros((seats, seats))
    pooled = np.empty((BINS + 1, BINS + 1), np.uint16)
    for second in range(seats):
        for first in range(second):
            pooled[:] = 0
            within_classes = 0.0
            for table in pairs[pair_index(first, second)]:
                for row in range(BINS):
                    for column in range(BINS):
                        pooled[row, column] += table[row, column]
                within_classes += information(table[:BINS], n_log_n, correct)[0]
            overall, total = information(pooled[:BINS], n_log_n, correct)
            redundancy = (overall - within_classes) / total if total else np.inf
            result[first, second] = result[second, first] = redundancy
    return result
