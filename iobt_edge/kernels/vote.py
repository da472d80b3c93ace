"""From the trees' answers to the ensemble's."""

import numpy as np

from iobt_edge.kernels import Indices, Mask, Readings, Reals, inner_kernel, lean_kernel


@inner_kernel
def _defer(
    answers: Readings, weights: Reals, unseen: Mask, gaps: Indices, shares: Reals, lead: Reals
) -> None:
    """One frame's shares, where members differ in the classes that they have seen.

    A member has no say on those that it has not: they keep the share that the best-taught
    members give them, and it divides only the rest.
    """
    members, trees = answers.shape
    fewest_gaps, lead_total = len(shares), 0.0
    for member in range(members):
        if not np.isnan(answers[member, 0]):
            fewest_gaps = min(fewest_gaps, gaps[member])
    lead[:] = 0
    for member in range(members):
        if gaps[member] == fewest_gaps and not np.isnan(answers[member, 0]):
            lead_total += weights[member]
            for answer in answers[member]:
                lead[int(answer)] += weights[member] / trees
    for member in range(members):
        if not np.isnan(answers[member, 0]):
            say = weights[member]
            for name in range(len(shares) if gaps[member] > fewest_gaps else 0):
                deferred = unseen[member, name] * weights[member] * lead[name] / lead_total
                shares[name] += deferred
                say -= deferred
            for answer in answers[member]:
                shares[int(answer)] += say / trees


@lean_kernel
def count_voters(answers: Readings, voters: Indices) -> None:
    for own in answers:
        for frame in range(len(voters)):
            voters[frame] += not np.isnan(own[frame, 0])


@lean_kernel
def count_votes(
    answers: Readings,
    weights: Reals,
    unseen: Mask,
    gaps: Indices,
    boosts: Reals,
    shares: Reals,
    out: Reals,
) -> None:
    """Write to `out` each frame's winning class, NaN if none voted, and its share of the vote.

    `answers` are by member, frame and tree. `gaps` counts each member's `unseen` classes. `shares`
    starts as zeros, by frame and class, with one more row for scratch.
    """
    members, frames, trees = answers.shape
    alike = True
    for member in range(members):
        alike &= gaps[member] == gaps[0]
    for member in range(members if alike else 0):
        for tree in range(trees):  # frames innermost, so that no addition waits for the last
            for frame in range(frames):
                answer = answers[member, frame, tree]
                if not np.isnan(answer):
                    shares[frame, np.uint32(answer)] += weights[member]
    for frame in range(frames):
        own, winner, most, total = shares[frame], 0, 0.0, 0.0
        if not alike:
            _defer(answers[:, frame], weights, unseen, gaps, own, shares[-1])
        for name in range(len(own)):
            boosted, total = own[name] * boosts[name], total + own[name]
            winner, most = name if boosted > most else winner, max(boosted, most)
        out[0, frame], out[1, frame] = (winner, own[winner] / total) if total else (np.nan, 0.0)


@lean_kernel
def mean_and_spread(answers: Readings, weights: Reals, out: Reals) -> None:
    """The weighted mean and standard deviation of each frame's answers; NaN if it has none."""
    members, frames, trees = answers.shape
    for frame in range(frames):
        origin, total, mean, squares = np.nan, 0.0, 0.0, 0.0
        for member in range(members):
            for tree in range(0 if np.isnan(answers[member, frame, 0]) else trees):
                answer = answers[member, frame, tree]
                origin = origin if total else answer  # so that one answer from all comes out exact
                total += weights[member]
                mean += weights[member] * (answer - origin)
                squares += weights[member] * (answer - origin) ** 2
        mean /= total
        out[0, frame], out[1, frame] = origin + mean, np.sqrt(abs(squares / total - mean**2))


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
        group, squares = min(int(given), ranges.shape[1] - 1) if given > 0 else 0, 0.0
        for place, column in enumerate(columns):
            value, lowest = values[frame, np.uint64(column)], ranges[0, group, place]
            beyond = max(lowest - value, value - ranges[1, group, place])
            squares += (beyond * scales[place]) ** 2 if 0 < beyond < np.inf else 0.0
        out[frame] = 1 / (1 + squares / len(columns))
