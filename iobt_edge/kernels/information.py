"""Contingency tables of binned features, and mutual information from them, in nats."""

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
MISSING = BINS  # counted as an extra bin, which avoids a branch, and left out of every sum
EMPTY = -1  # the class of a free memory slot, and the column of a free shortlist slot

_COUNTS = np.arange(2**16, dtype=np.float64)
N_LOG_N = _COUNTS * np.log(np.maximum(_COUNTS, 1))  # an argument: Numba caches no large globals


@lean_kernel
def by_column(values: Readings, slots: Indices, out: Readings) -> None:
    """Copy the frames in `slots` to `out`, transposed in tiles that fit the CPU cache."""
    for start in range(0, len(slots), 16):
        for column in range(len(out)):
            for place in range(start, min(start + 16, len(slots))):
                out[column, np.uint64(place)] = values[np.uint64(slots[np.uint64(place)]), column]


@kernel
def quantile_edges(ordered: Readings) -> Readings:
    """Bin edges for each row of sorted values (NaN last), as an array of edges by rows.

    An edge only ever falls between two different values, so a switch that is nearly always
    on still gets a bin for off. Unused edges are infinite.
    """
    edges = np.full((BINS - 1, len(ordered)), np.inf, np.float32)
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
                    edges[used, column] = values[step - 1]
                    used, start = used + 1, step
            step += 1
    return edges


@lean_kernel
def encode(values: Readings, slots: Indices, edges: Readings, codes: Codes) -> None:
    """Write the bin of each reading in `slots` to the same place in `codes`."""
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
    """The index of the table of two shortlist slots, where `first < second`."""
    return second * (second - 1) // 2 + first


@lean_kernel
def count_pairs(listed: Codes, classes: Indices, wanted: Mask, step: int, pairs: Counts) -> None:
    """Add `step` to the flat class-by-bin-by-bin table of each pair with a `wanted` feature.

    `listed` has the bins by frame and shortlist slot. Consecutive frames often fall in one cell,
    where each addition would wait for the last, so the inner loop runs over tables instead.
    """
    side = np.uint64(BINS + 1)
    for second in range(len(wanted)):
        tables = pairs[pair_index(0, second) : pair_index(0, second) + second]
        if wanted[second]:
            for frame, codes in enumerate(listed):
                cell = np.uint64(classes[frame]) * side * side + codes[second]
                for first in range(second):
                    tables[first, cell + side * codes[first]] += step
        for first in range(0 if wanted[second] else second):
            for frame in range(len(listed) if wanted[first] else 0):
                cell = np.uint64(classes[frame]) * side * side + listed[frame, second]
                tables[first, cell + side * listed[frame, first]] += step


@inlined_kernel
def information(table: Counts, n_log_n: Reals, correct: bool) -> tuple[float, int]:
    """The mutual information between a table's rows and bins times its total, and that total.

    With `correct`, the Miller-Madow estimate of the small-sample bias is subtracted.
    """
    total, weighted, excess_cells = 0, 0.0, 1
    for row in range(table.shape[0]):
        margin, row_sum = 0, 0.0  # summed by row, so that the rows' additions overlap
        for column in range(BINS):
            margin += table[row, column]
        for column in range(BINS if margin else 0):
            row_sum += n_log_n[table[row, column]]
            excess_cells += table[row, column] > 0
        total += margin
        weighted += row_sum - n_log_n[np.uint64(margin)]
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
    codes: Codes, classes: Indices, slots: Indices, shifts: Indices, kinds: int, n_log_n: Reals
) -> Reals:
    """Relevance by trial and column, with the labels circularly shifted in time.

    `slots` are cut into pieces, and `shifts` is by trial and piece. There are `kinds` classes.
    """
    (trials, pieces), width = shifts.shape, codes.shape[1]
    result, moved = np.empty((trials, width)), np.empty_like(classes)
    for trial in range(trials):
        for piece in range(pieces):
            for place in range(piece * len(slots) // pieces, (piece + 1) * len(slots) // pieces):
                other = place + shifts[trial, piece]
                moved[slots[place]] = classes[slots[other - len(slots) * (other >= len(slots))]]
        singles = np.zeros((kinds, width, BINS + 1), np.uint16)
        count_singles(codes, moved, slots, +1, singles)
        for column, relevance in enumerate(relevances(singles, n_log_n, True)):
            result[trial, column] = relevance
    return result


@inlined_kernel
def _dependence(
    tables: Counts, pooled: Counts, n_log_n: Reals, correct: bool
) -> tuple[float, float]:
    """I(f;g) and I(f;g) - I(f;g|C), from the pair's table in each class. `pooled` is scratch.

    Both are infinite if no frame holds both features.
    """
    pooled[:] = 0
    within_classes = 0.0
    for table in tables:
        for row in range(BINS):
            for column in range(BINS):
                pooled[row, column] += table[row, column]
        within_classes += information(table[:BINS], n_log_n, correct)[0]
    overall, total = information(pooled[:BINS], n_log_n, correct)
    return (overall / total, (overall - within_classes) / total) if total else (np.inf, np.inf)


@kernel
def shortlist_dependences(pairs: Counts, size: int, n_log_n: Reals, correct: bool) -> Reals:
    """Both figures of `_dependence`, for each pair of shortlist slots."""
    result, pooled = np.zeros((2, size, size)), np.empty((BINS + 1, BINS + 1), np.uint16)
    for second in range(size):
        for first in range(second):
            both = _dependence(pairs[pair_index(first, second)], pooled, n_log_n, correct)
            for place in range(2):
                result[place, first, second] = result[place, second, first] = both[place]
    return result


@kernel
def dependences(
    columns: Codes, classes: Indices, feature: int, kinds: int, n_log_n: Reals, correct: bool
) -> Reals:
    """Both figures for one feature with every other. `columns` has bins by feature and frame."""
    result, pooled = np.empty((2, len(columns))), np.empty((BINS + 1, BINS + 1), np.uint16)
    tables = np.empty((kinds, BINS + 1, BINS + 1), np.uint16)
    for other, codes in enumerate(columns):
        tables[:] = 0
        for frame, code in enumerate(codes):
            tables[np.uint64(classes[frame]), columns[feature, frame], code] += 1
        result[0, other], result[1, other] = _dependence(tables, pooled, n_log_n, correct)
    return result
