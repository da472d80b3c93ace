"""What the detector does at every check: it measures errors, and follows their means.

A *channel* is a place in a model's `columns`. A sensor's channels run from its entry in `starts`
to the next. State that outlives a model is by column, or by sensor.
"""

import numpy as np

from iobt_edge.kernels import (
    Indices,
    Mask,
    Readings,
    Reals,
    brief_kernel,
    inner_kernel,
    lean_kernel,
)
from iobt_edge.kernels.trust.past import z_score

MAX_Z = 1e6  # so that sums of z-scores stay finite
RESOLUTION = 0.02  # deviations: a smaller error is no better
NEIGHBOUR_STRIDE = 4  # rounds between nearest-neighbour searches
MAX_MISSING = 1 / 4  # of a channel's recent readings; with that many missing it predicts no other


@brief_kernel
def pick_rounds(
    values: Readings,
    reported: Mask,
    labelled: Mask,
    new: int,
    faulty: Mask,
    picked: Readings,
    wanted: Mask,
) -> None:
    """Copy to `picked` the rounds to find neighbours for, of the last so many that are `new`.

    In each, a sensor is `wanted` if it is faulty, or if it has reported in any new round and this
    one has no label.
    """
    for place in range(len(picked)):
        latest = len(values) - 1 - NEIGHBOUR_STRIDE * (len(picked) - 1 - place)
        for column in range(values.shape[1]):
            picked[place, column] = values[latest, column]
        for sensor in range(len(faulty)):
            fresh = False
            for frame in range(len(values) - new, len(values)):
                fresh |= reported[frame, sensor]
            wanted[place, sensor] = faulty[sensor] or (fresh and not labelled[latest])


@lean_kernel
def z_scores(
    values: Readings, columns: Indices, centres: Reals, deviations: Reals, scores: Readings
) -> None:
    for frame in range(len(values)):
        for channel in range(len(columns)):
            value = values[frame, np.uint64(columns[channel])]
            scores[frame, channel] = z_score(value, centres[channel], deviations[channel], MAX_Z)


@inner_kernel
def _weight(rate: float, count: int) -> float:
    """What the mean of `count` new values weighs in a moving average that gives each `rate`."""
    remaining = 1.0
    for _ in range(count):
        remaining *= 1 - rate
    return 1 - remaining


@inner_kernel
def _midway(total: float, worst: float, count: int) -> float:
    """A sensor's error is midway between its channels' mean, which hides one bad channel, and
    their worst, which grows with their number."""
    return (total / max(count, 1) + worst) / 2


@brief_kernel
def follow_neighbour_errors(
    residuals: Readings,
    columns: Indices,
    starts: Indices,
    bars: Reals,
    faulty: Mask,
    max_bars: float,
    rate: float,
    level_rate: float,
    means: Reals,
    levels: Reals,
    latest: Reals,
) -> None:
    """Move `means` towards these frames' errors, and sound sensors' `levels` towards `means`.

    Write each sensor's error in bars to `latest`, or NaN if it has none.
    """
    for sensor in range(len(latest)):
        total, worst, measured, checked = 0.0, 0.0, 0, False
        for channel in range(starts[sensor], starts[sensor + 1]):
            column, bar, error, count = columns[channel], bars[channel], 0.0, 0
            for frame in range(len(residuals)):
                size = np.float64(abs(residuals[frame, channel]))
                if not np.isnan(size):
                    error, count = error + min(size, max_bars * bar), count + 1
            error /= max(count, 1)
            means[column] += (error - means[column]) * _weight(rate, count)
            if not faulty[sensor]:
                levels[column] += (means[column] - levels[column]) * count * level_rate
            total, worst = total + error / bar, max(worst, error / bar)
            measured, checked = measured + (bar < np.inf), checked or count > 0
        latest[sensor] = _midway(total, worst, measured) if checked else np.nan


@brief_kernel
def rate_neighbour_errors(
    columns: Indices,
    starts: Indices,
    records: Reals,
    tolerances: Reals,
    margin: float,
    means: Reals,
    levels: Reals,
    bars: Reals,
    ratios: Reals,
) -> bool:
    """Write each channel's bar, and to `ratios` each sensor's mean error in bars.

    Says whether any ratio is over 1.
    """
    past_bar = False
    for sensor in range(len(ratios)):
        total, worst, measured = 0.0, 0.0, 0
        for channel in range(starts[sensor], starts[sensor + 1]):
            column = columns[channel]
            bars[channel] = margin * max(records[channel], levels[column]) + tolerances[channel]
            ratio = means[column] / bars[channel]
            total, worst = total + ratio, max(worst, ratio)
            measured += bars[channel] < np.inf
        ratios[sensor] = _midway(total, worst, measured)
        past_bar |= ratios[sensor] > 1
    return past_bar


@brief_kernel
def choose_predictors(scores: Readings, owners: Indices, faulty: Mask, peers: Mask) -> None:
    """The channels of sound sensors that have enough readings."""
    for channel in range(len(peers)):
        missing = 0
        for frame in range(len(scores)):
            missing += np.isnan(scores[frame, channel])
        peers[channel] = missing < MAX_MISSING * len(scores) and not faulty[owners[channel]]


@brief_kernel
def measure_linear_errors(
    residuals: Readings,
    reported: Mask,
    owners: Indices,
    bars: Reals,
    max_bars: float,
    errors: Reals,
    ratios: Reals,
) -> bool:
    """By channel, write the mean of its fresh readings' absolute residuals; and to `ratios` the
    mean in bars over all frames, of which each counts for at most `max_bars`. Says whether any
    ratio is over 1."""
    past_bar = False
    for channel in range(len(bars)):
        total, capped, count, sensor = 0.0, 0.0, 0, np.uint64(owners[channel])
        for frame in range(len(residuals)):
            error = np.float64(abs(residuals[frame, channel]))
            if reported[frame, sensor] and not np.isnan(error):
                total, count = total + error, count + 1
                capped += min(error, max_bars * bars[channel])
        errors[channel] = total / max(count, 1)
        ratios[channel] = capped / len(residuals) / bars[channel]
        past_bar |= ratios[channel] > 1
    return past_bar


@brief_kernel
def follow_linear_errors(
    errors: Reals, peers: Mask, columns: Indices, rate: float, levels: Reals
) -> None:
    """Move the level of each of the `peers` towards its error."""
    for channel, column in enumerate(columns):
        levels[column] += (errors[channel] - levels[column]) * peers[channel] * rate


@brief_kernel
def count_rests(
    values: Readings,
    columns: Indices,
    errors: Reals,
    away: float,
    rounds: int,
    bars: Reals,
    counts: Indices,
) -> bool:
    """Add `rounds` to the rest of each channel whose `values` are all equal, and to its missed
    rounds if its error is beyond `away`. Says whether any channel has both past their bars."""
    overdue = False
    for channel in range(len(columns)):
        column, frame = columns[channel], 0
        while frame < len(values) and values[frame, column] == values[len(values) - 1, column]:
            frame += 1
        resting = frame == len(values)
        lasted = (counts[column, 0] + rounds) * resting
        missed = (counts[column, 1] + rounds * (errors[channel] > away)) * resting
        counts[column, 0], counts[column, 1] = lasted, missed
        overdue |= lasted > bars[channel, 0] and missed > bars[channel, 1]
    return overdue


@brief_kernel
def follow_excess(
    errors: Readings, usual: Reals, ceilings: Reals, rate: float, bars: Reals, excess: Reals
) -> bool:
    """Move each sensor's `excess` towards its log errors less the `usual` one, each of which counts
    for at most its ceiling. Says whether any excess is past its bar."""
    past_bar = False
    for sensor in range(len(usual)):
        total, count = 0.0, 0
        for frame in range(len(errors)):
            error = errors[frame, sensor]
            if not np.isnan(error):
                log = np.log(error + np.float32(RESOLUTION)) - usual[sensor]
                total, count = total + min(log, ceilings[sensor]), count + 1
        excess[sensor] += (total / max(count, 1) - excess[sensor]) * _weight(rate, count)
        past_bar |= excess[sensor] > bars[sensor]
    return past_bar


@lean_kernel
def linear_residuals(scores: Readings, peers: Mask, weights: Readings, residuals: Readings) -> None:
    """The scores of `peers` times their rows of `weights`, plus any other channel's own score."""
    for frame in range(len(scores)):
        for channel, is_peer in enumerate(peers):
            residuals[frame, channel] = 0 if is_peer else scores[frame, channel]
    for peer, is_peer in enumerate(peers):
        for frame in range(len(scores) if is_peer else 0):
            score, row, its_weights = scores[frame, peer], residuals[frame], weights[peer]
            for channel in range(len(row)):
                row[channel] += score * its_weights[channel]
