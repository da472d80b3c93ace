"""From a vote to its confidence. ensemble/calibration.py fits what these are given."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Readings, Reals, brief_kernel, inner_kernel, lean_kernel
from iobt_edge.kernels.vote import BELIEF, CONFIDENCE, EVIDENCE, FAMILIARITY, OUTCOME, Votes

NORMAL_MARGIN = 1.645  # standard deviations that a number's interval spans on each side
SLOPE_ERROR = 0.5  # of the distance by which a number lies outside the labels' quartiles
MIN_BELIEF = 0.01  # that widens an interval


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


@inner_kernel
def _write_belief(
    frame: Readings,
    group: Any,
    columns: Indices,
    ranges: Readings,
    scales: Reals,
    factor: float,
    vote: Reals,
) -> None:
    """Familiarity is 1 within the group's ranges, and less outside. Belief is `factor` times it."""
    total = 0.0
    for place, column in enumerate(columns):
        value, lowest = frame[np.uint64(column)], ranges[0, group, place]
        beyond = max(lowest - value, value - ranges[1, group, place])
        total += np.log1p((beyond * scales[place]) ** 2) if 0 < beyond < np.inf else 0.0
    vote[FAMILIARITY] = np.exp(-total / len(columns))
    vote[BELIEF] = factor * vote[FAMILIARITY]


@brief_kernel
def write_class_confidences(
    columns: Indices,
    ranges: Readings,
    scales: Reals,
    shares: Reals,
    rates: Reals,
    values: Readings,
    factor: float,
    votes: Votes,
) -> None:
    """Belief, times the interpolated `rates` at which answers with these `shares` are right.

    Newer classes use the last, empty, `ranges`.
    """
    for frame, vote in enumerate(votes):
        group = min(int(vote[OUTCOME]), ranges.shape[1] - 1) if vote[OUTCOME] > 0 else 0
        _write_belief(values[frame], group, columns, ranges, scales, factor, vote)
        rate = rates[0]
        for knot in range(1, len(shares)):
            passed = (vote[EVIDENCE] - shares[knot - 1]) / (shares[knot] - shares[knot - 1])
            rate += min(passed, 1) * (rates[knot] - rates[knot - 1]) if passed > 0 else 0
        vote[CONFIDENCE] = rate * vote[BELIEF]


@brief_kernel
def write_margins(
    columns: Indices,
    ranges: Readings,
    scales: Reals,
    base: float,
    multiple: float,
    low: float,
    high: float,
    values: Readings,
    factor: float,
    votes: Votes,
) -> None:
    """Write each belief, and turn each spread into a margin: a `multiple` of it plus `base`.

    It allows for a slope that stops holding, which matters more for a number that is outside the
    labels' quartiles, `low` and `high`.
    """
    for frame, vote in enumerate(votes):
        _write_belief(values[frame], np.int64(0), columns, ranges, scales, factor, vote)
        unusual = max(low - vote[OUTCOME], vote[OUTCOME] - high, 0)
        margin = multiple * (vote[EVIDENCE] + base)
        margin += min(SLOPE_ERROR * unusual, margin)
        vote[EVIDENCE] = margin / np.sqrt(max(vote[BELIEF], MIN_BELIEF))


@brief_kernel
def write_number_confidences(variance: float, experience: float, votes: Votes) -> None:
    """Near `experience` for an interval that is narrow compared with the labels' `variance`."""
    for vote in votes:
        unexplained = (vote[EVIDENCE] / NORMAL_MARGIN) ** 2 / variance
        vote[CONFIDENCE] = experience * np.exp(-unexplained) * vote[BELIEF]
