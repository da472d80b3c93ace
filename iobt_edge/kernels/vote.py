"""Averaging the members' outputs, and comparing frames with the training ranges.

Members are added to running totals one at a time, so only one member's outputs are held at once.
"""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, kernel, lean_kernel


@kernel
def summarise(answers: Readings, classification: bool, classes: int) -> Reals:
    """By row of answers, the share of each class, or the mean and standard deviation."""
    rows, count = answers.shape
    out = np.zeros((rows, classes if classification else 2))
    for row in range(rows):
        if np.isnan(answers[row, 0]):
            out[row] = np.nan
        elif classification:
            for place in range(count):
                out[row, np.uint32(answers[row, place])] += 1 / count
        else:
            total = squares = 0.0
            for place in range(count):
                total += answers[row, place]
            for place in range(count):
                squares += (answers[row, place] - total / count) ** 2
            out[row, 0], out[row, 1] = total / count, np.sqrt(squares / count)
    return out


@lean_kernel
def add_probabilities(
    outputs: Reals, weight: float, unseen: Mask, others: Reals, totals: Reals, voters: Indices
) -> None:
    """Add one member's weighted probabilities to `totals`, which is by row and class.

    A member cannot judge its `unseen` classes. They keep the share that they have in `others`,
    the totals of members that saw more classes, and the member divides only the rest.
    """
    for row in range(len(outputs)):
        if not np.isnan(outputs[row, 0]):
            voters[row] += 1
            rest, total = weight, 0.0
            for code in range(len(unseen)):
                total += others[row, code]
            for code in range(len(unseen) if total else 0):
                deferred = unseen[code] * weight * others[row, code] / total
                totals[row, code] += deferred
                rest -= deferred
            for code in range(len(unseen)):
                totals[row, code] += max(rest, 0.0) * outputs[row, code]


@lean_kernel
def pick_winners(totals: Reals, class_weights: Reals, winners: Reals, shares: Reals) -> None:
    """Each row's class with the most weighted vote, or NaN, and its share of that."""
    for row, votes in enumerate(totals):
        winner, most, total = 0, 0.0, 0.0
        for code, vote in enumerate(votes):
            weighted = vote * class_weights[code]
            total += weighted
            winner, most = code if weighted > most else winner, max(weighted, most)
        winners[row], shares[row] = (winner, most / total) if total else (np.nan, 0.0)


@lean_kernel
def add_numbers(outputs: Reals, weight: float, totals: Reals, voters: Indices) -> None:
    """Add one member to each row's mixture, which `totals` holds as weight, mean and variance.

    This is Welford's update, so the mean is exact when all members give the same number.
    """
    for row in range(len(outputs)):
        if not np.isnan(outputs[row, 0]):
            voters[row] += 1
            totals[row, 0] += weight
            share, gap = weight / totals[row, 0], outputs[row, 0] - totals[row, 1]
            totals[row, 1] += share * gap
            between = (1 - share) * (totals[row, 2] + share * gap**2)
            totals[row, 2] = between + share * outputs[row, 1] ** 2


@lean_kernel
def find_ranges(
    values: Readings, targets: Readings, grouped: bool, columns: Indices, ranges: Readings
) -> None:
    """Widen `ranges`, the minimum and maximum by class and column, over the labelled frames."""
    for slot, target in enumerate(targets):
        if not np.isnan(target):
            group = int(target) if grouped else 0
            lowest, highest = ranges[0, group], ranges[1, group]
            for place, column in enumerate(columns):
                value = values[slot, np.uint64(column)]
                lowest[place] = value if value < lowest[place] else lowest[place]
                highest[place] = value if value > highest[place] else highest[place]


@lean_kernel
def familiarity(
    values: Readings, groups: Reals, columns: Indices, ranges: Readings, scales: Reals, out: Reals
) -> None:
    """1 within the class's ranges, and less outside. Newer classes use the last, empty, ranges."""
    for frame, given in enumerate(groups):
        group, total = min(int(given), ranges.shape[1] - 1) if given > 0 else 0, 0.0
        for place, column in enumerate(columns):
            value, lowest = values[frame, np.uint64(column)], ranges[0, group, place]
            beyond = max(lowest - value, value - ranges[1, group, place])
            total += np.log1p((beyond * scales[place]) ** 2) if 0 < beyond < np.inf else 0.0
        out[frame] = np.exp(-total / len(columns))
