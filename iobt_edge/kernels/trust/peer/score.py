"""From residuals to a score for each sensor. A score above 1 is a fault.

Either of two statistics can get there. The *slow score* is a moving average of the excess of all a
sensor's channels, and finds drift and replay. The *outlier rate* rises fast when one channel is far
off. Both count only the excess that the sensor's peers do not share, because when most sensors are
off at once it is the site that has changed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.simd import LANES, above, sum_of
from iobt_edge.kernels.trust.peer.neighbours import WHOLE, measure
from iobt_edge.kernels.trust.peer.residuals import channel_excess, measure_residuals
from iobt_edge.kernels.trust.peer.statistics import DRAFT, IN_FORCE, PENDING, PeerState
from iobt_edge.kernels.trust.state import TRUSTED

# The thresholds were set together, on real recordings and simulated sites, for few false alarms.
MAJORITY, SHARED = 0.6, 1.25  # this quantile of its peers' excess is excused, times this
REMOTE, REMOTE_SLACK = 2.0, 0.4  # and so is this much, for a situation that the reference lacks
NORMAL_EXCESS = 0.5  # the mean excess below which a peer shows what the situation is
MAX_EXCESS, WINDOW = 2.2, 32  # what one check can add, and over how many it is averaged
MIN_THRESHOLD, SPREAD_GAIN = 0.38, 1.1  # the threshold rises with the spread of past excess
CHANNEL_FACTOR, CHANNEL_SPREAD_GAIN = 2.0, 10.0  # the same for the slow score of one channel
NOISE_SPREAD = 0.1  # the spread that noise alone gives
TAUGHT_GAIN, TAUGHT_OUTLIER_GAIN = 15.0, 8.0  # while labels come, an oddity is likelier to be real
LONE_FACTOR = 0.5  # of that, if no other sensor is anomalous: real events usually affect several
OUTLIER_RESIDUAL, OUTLIER_EXCESS, OUTLIER_WINDOW = 0.0, 2.0, 12  # a residual of 0 is a deviation
MIN_OUTLIER_THRESHOLD, OUTLIER_GAIN = 0.6, 2.0
WARM_UP = 30  # checks over which thresholds come down from twice their height
BASELINE_CHECKS, MIN_CHECKS = 8, 32  # before there are baselines, and before there is a score
RECENCY = 2.5  # a baseline rests mostly on the last part in this many of the sensor's checks
ROLLOVER = 32  # checks between generations of baselines, or a 24th of all if that is more


@inlined_kernel
def _shared_excess(state: PeerState, sensor: int) -> float:
    """A weighted quantile of the healthy peers' excess."""
    values, weights, size = state.sums[:LANES], state.sums[LANES:], 0
    for place, peer in enumerate(state.graph.peers[sensor]):
        other = state.sensors[peer]
        values[size], weights[size] = other["strict_excess"], state.graph.weights[sensor, place]
        size += (peer >= 0) & other["healthy"]
    everyone = (np.uint64(1) << np.uint64(size)) - np.uint64(1)
    majority, quantile = MAJORITY * sum_of(weights, everyone), np.float32(np.inf)
    for value in values[:size]:
        enough = sum_of(weights, everyone & ~above(values, 0, value)) >= majority
        quantile = value if enough & (value < quantile) else quantile
    return float(quantile)


@inlined_kernel
def _remoteness(state: PeerState, sensor: int) -> float:
    """How far even the nearest frame is from what the sensor's closest sound peers read now."""
    total = weights = 0.0
    for place, peer in enumerate(state.graph.peers[sensor]):
        other = state.sensors[peer]
        if peer >= 0 and other["healthy"] and other["mean_excess"] < NORMAL_EXCESS:
            weight = np.float64(state.graph.correlations[sensor, place]) ** 4
            total += weight * state.distances[peer, state.sensors[sensor]["nearest"]]
            weights += weight
    usual = state.sensor_baselines[sensor, IN_FORCE]["remoteness"]
    return float(np.log(0.1 + total / weights / WHOLE) if weights > 0 else usual)


@inlined_kernel
def _score_channels(
    state: PeerState, columns: Indices, sensor: int, excused: float, threshold: float, rate: float
) -> float:
    """Update the channels' statistics and draft baselines. Returns the worst outlier score."""
    stats, worst = state.sensors[sensor], 0.0
    stats["outlier_rate"] = stats["channel_score"] = 0
    for column in columns:
        channel, baseline = state.channels[column], state.channel_baselines[column, IN_FORCE]
        if np.isnan(channel["residual"]):
            continue
        excess = (
            channel_excess(channel, baseline, stats["lost"], state.graph.slow[column]) - excused
        )
        excess *= stats["checks"] > BASELINE_CHECKS
        far_off = excess > OUTLIER_EXCESS and channel["residual"] > OUTLIER_RESIDUAL
        channel["outlier_rate"] += (far_off - channel["outlier_rate"]) / OUTLIER_WINDOW
        channel["excess"] += (excess - channel["excess"]) / OUTLIER_WINDOW
        channel["slow_score"] += (min(excess, MAX_EXCESS) - channel["slow_score"]) / WINDOW
        stats["channel_score"] = max(stats["channel_score"], channel["slow_score"])
        channel["roughness"] += (
            channel["step"] - baseline["step"] - channel["roughness"]
        ) / OUTLIER_WINDOW
        if excess > 1 and not np.isnan(channel["nearest"]):
            channel["seen"], channel["expected"] = channel["last"], channel["nearest"]
            channel["bias"] += (
                (1 if channel["last"] > channel["nearest"] else -1) - channel["bias"]
            ) / 6
        worst = max(
            worst,
            channel["outlier_rate"]
            / (threshold + OUTLIER_GAIN * np.sqrt(baseline["outlier_rate"])),
        )
        stats["outlier_rate"] = max(stats["outlier_rate"], channel["outlier_rate"])

        draft = state.channel_baselines[column, DRAFT]
        draft["residual"] += rate * (channel["residual"] - draft["residual"])
        draft["random_residual"] += rate * (channel["random_residual"] - draft["random_residual"])
        draft["step"] += rate * (channel["step"] - draft["step"])
        draft["outlier_rate"] += rate * (channel["outlier_rate"] ** 2 - draft["outlier_rate"])
    return worst


@inlined_kernel
def _score_sensor(
    state: PeerState, sensor: int, site_variance: float, leniency: float, max_age: int
) -> None:
    """Add one check to a sensor's score and, unless it is excluded, to its baselines."""
    graph, stats, baseline = (
        state.graph,
        state.sensors[sensor],
        state.sensor_baselines[sensor, IN_FORCE],
    )
    columns = graph.columns[graph.starts[sensor] : graph.starts[sensor + 1]]
    stats["checks"] += not stats["excluded"]
    age = min(max(stats["checks"], 1), max_age)
    rate = 0.0 if stats["excluded"] else min(RECENCY / age, 1.0)
    caution = 1 + WARM_UP / (age + WARM_UP)

    remoteness = _remoteness(state, sensor)
    remote = REMOTE * (remoteness - baseline["remoteness"]) - REMOTE_SLACK
    excused = max(SHARED * _shared_excess(state, sensor), remote, 0.0)
    novelty = max(np.sqrt(site_variance) - NOISE_SPREAD, 0.0)
    threshold = MIN_OUTLIER_THRESHOLD + (1 + leniency * TAUGHT_OUTLIER_GAIN) * novelty
    outlier_rate = _score_channels(state, columns, sensor, excused, threshold, rate) / np.sqrt(
        caution
    )

    spread = np.sqrt(0.7 * baseline["variance"] + 0.3 * site_variance)
    novelty = max(spread - NOISE_SPREAD, 0.0)
    threshold = caution * (MIN_THRESHOLD + SPREAD_GAIN * spread + leniency * TAUGHT_GAIN * novelty)
    if age > BASELINE_CHECKS:
        stats["mean_excess"] += (
            min(stats["strict_excess"], MAX_EXCESS) - stats["mean_excess"]
        ) / WINDOW
        step = (min(stats["excess"] - excused, MAX_EXCESS) - stats["slow_score"]) / WINDOW
        ceiling = 1.6 * threshold  # so that it can fall in time
        stats["slow_score"] = min(stats["slow_score"] + step, ceiling)
    one_channel = stats["channel_score"] / (
        CHANNEL_FACTOR * threshold + CHANNEL_SPREAD_GAIN * novelty
    )
    stats["score"] = max(stats["slow_score"] / threshold, one_channel, outlier_rate) * (
        age > MIN_CHECKS
    )

    draft = state.sensor_baselines[sensor, DRAFT]
    variance = max(stats["mean_excess"], -0.3 * stats["mean_excess"]) ** 2  # a fall counts less
    draft["variance"] += rate * (variance - draft["variance"])
    draft["remoteness"] += rate * (remoteness - draft["remoteness"])
    if stats["checks"] >= stats["next_rollover"]:
        stats["next_rollover"] = stats["checks"] + max(min(age // 4, max(ROLLOVER, age // 24)), 1)
        for newer in range(PENDING, DRAFT + 1):
            state.sensor_baselines[sensor, newer - 1] = state.sensor_baselines[sensor, newer]
            for column in columns:
                state.channel_baselines[column, newer - 1] = state.channel_baselines[column, newer]


@inner_kernel
def score_sensors(
    state: PeerState,
    records: NDArray[Any],
    frames: int,
    row: Readings,
    hour: float,
    labels: Readings,
    classes: Indices,
    taught: bool,
    max_age: int,
) -> None:
    """Score each sensor that has reported, on one frame with any `labels` that it has.

    Only the first `frames` of the reference are looked at.
    """
    variance, established, anomalous = 0.0, 0, 0
    for sensor, stats in enumerate(state.sensors):
        sums, distances = (
            state.sums[: frames * state.graph.is_peer[sensor]],
            state.distances[sensor],
        )
        stats["present"] = measure(state.reference, state.graph, sensor, row, sums, distances)
        trusted = records[sensor]["state"] == TRUSTED
        stats["healthy"] = trusted and stats["present"] and not stats["still"]
        if trusted and stats["checks"] > MIN_CHECKS:
            variance, established = (
                variance + state.sensor_baselines[sensor, IN_FORCE]["variance"],
                established + 1,
            )
            anomalous += stats["mean_excess"] > NORMAL_EXCESS
    for sensor, stats in enumerate(state.sensors):
        stats["scored"] = False
        if stats["reported"] and stats["present"]:
            measure_residuals(state, frames, sensor, row, hour, labels, classes)
    for sensor, stats in enumerate(state.sensors):
        if stats["scored"]:
            trusted = records[sensor]["state"] == TRUSTED
            alone = anomalous <= (trusted and stats["mean_excess"] > NORMAL_EXCESS)
            leniency = taught * (LONE_FACTOR if alone else 1.0)
            _score_sensor(state, sensor, variance / max(established, 1), leniency, max_age)
