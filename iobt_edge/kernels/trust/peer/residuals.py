"""How far each of a sensor's channels is from what its peers lead us to expect."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.rng import below
from iobt_edge.kernels.trust.peer.neighbours import (
    FAR,
    NEIGHBOURS,
    add_label,
    add_up,
    nearest,
    nearest_of_class,
    same_hour,
)
from iobt_edge.kernels.trust.peer.statistics import IN_FORCE, PeerState

MIN_DISTANCE, MAX_DISTANCE = 0.01, 3.0  # deviations: nearer is not better, and further is not worse
SECOND_LOOK = 1.0  # the excess at which another explanation is looked for
PEERLESS = 0.35  # a channel is on its own if its peers usually take less than this off its residual
SMALL_STEP = -2.0  # about an eighth of a deviation
WANDERING = -0.3  # and its last reading usually predicts it at most this much worse than they do


@inner_kernel
def _log_distance(apart: float, scale: float) -> float:
    return float(np.log(np.float32(MIN_DISTANCE + min(apart * scale, MAX_DISTANCE))))


@inner_kernel
def _find_closest(
    reference: Readings, columns: Indices, row: Readings, frames: Indices, out: Readings
) -> None:
    """By column, how close these frames come: infinite if it, or all of them, lack a reading.

    It is a pass of its own so that the loads, which all miss the cache, overlap.
    """
    for signed in columns:
        column, closest = np.uint64(signed), np.float32(np.inf)
        for frame in frames:
            apart = abs(row[column] - reference[column, np.uint64(frame)])
            closest = apart if apart < closest else closest
        out[column] = closest


@inlined_kernel
def _narrow(state: PeerState, columns: Indices, row: Readings, frames: Indices) -> float:
    """Lower each channel's residual if these frames come closer. Returns the mean excess."""
    excess, channels = 0.0, 0
    _find_closest(state.reference, columns, row, frames, state.closest)
    for column in columns:
        channel = state.channels[column]
        if state.closest[column] < np.inf:
            residual = _log_distance(state.closest[column], state.graph.scales[column])
            channel["residual"] = (
                channel["residual"] if channel["residual"] < residual else residual
            )
        if not np.isnan(channel["residual"]):
            excess += channel["residual"] - state.channel_baselines[column, IN_FORCE]["residual"]
            channels += 1
    return excess / max(channels, 1)


@inner_kernel
def channel_excess(channel: Any, baseline: Any, lost: float, slow: bool) -> float:
    """How far a channel's residual is above what its remaining peers should achieve."""
    explained, residual = baseline["random_residual"] - baseline["residual"], channel["residual"]
    if slow or (explained < PEERLESS and baseline["residual"] - baseline["step"] > WANDERING):
        # Only its own past predicts it, so it is free to wander.
        residual = min(
            residual, channel["step"], max(channel["step"] - SMALL_STEP, 0.0) + baseline["residual"]
        )
    return float(residual - baseline["residual"] - lost * max(explained, 0.0))


@inlined_kernel
def measure_residuals(
    state: PeerState,
    frames: int,
    sensor: int,
    row: Readings,
    hour: float,
    labels: Readings,
    classes: Indices,
) -> None:
    """Measure a sensor's residuals and excess. `state.distances` must be those of this row."""
    graph, stats, found = state.graph, state.sensors[sensor], state.found
    columns = graph.columns[graph.starts[sensor] : graph.starts[sensor + 1]]
    total, scratch = state.distances[-1][:frames], state.distances[-2][:frames]
    whole = kept = 0.0
    stats["healthy_peers"] = 0
    for place, peer in enumerate(graph.peers[sensor]):
        whole += graph.correlations[sensor, place] ** 2
        if peer >= 0 and state.sensors[peer]["healthy"]:
            state.healthy_peers[stats["healthy_peers"]] = peer
            kept += graph.correlations[sensor, place] ** 2
            stats["healthy_peers"] += 1
    healthy_peers = state.healthy_peers[: stats["healthy_peers"]]
    add_up(state.distances, healthy_peers, state.unusable, state.reference[columns[0]], total)
    if not stats["healthy_peers"] or nearest(total, found) < NEIGHBOURS:
        return
    stats["lost"], stats["nearest"] = 1 - kept / whole, found[0]

    for column in columns:
        state.channels[column]["residual"] = np.nan
    excess = _narrow(state, columns, row, found)
    for column in columns:
        channel = state.channels[column]
        channel["nearest"] = state.reference[column, found[0]]
        if not np.isnan(row[column]):
            channel["step"] = _log_distance(
                abs(row[column] - channel["last"]), graph.scales[column]
            )
            channel["last"] = row[column]
    # Its peers may mistake a change of season for another hour of the day.
    if excess > SECOND_LOOK and graph.daily[sensor] and not np.isnan(hour):
        same_hour(total, state.hours, hour, scratch)
        excess = _narrow(state, columns, row, found[: nearest(scratch, found)])
    for task in range(len(labels)):
        labelled = not np.isnan(labels[task])
        # With a label, frames that share it may explain the reading. Without, any class that
        # the peers cannot rule out may: this could be the only sensor to see it.
        for name in range((1 if labelled else classes[task]) if excess > SECOND_LOOK else 0):
            if labelled:
                scale, weight = graph.label_scales[task], 1 + stats["healthy_peers"]
                add_label(total, state.labels[task], labels[task], scale, weight, scratch)
                size = nearest(scratch, found)
            else:
                size = nearest_of_class(total, state.labels[task], name, scratch, found)
            excess = _narrow(state, columns, row, found[:size]) if size else excess

    for place in range(NEIGHBOURS):
        found[place] = frames
        while found[place] >= frames or total[found[place]] == FAR:
            found[place] = below(state.rng, len(state.unusable))
    excess, strict_excess, channels = 0.0, 0.0, 0
    _find_closest(state.reference, columns, row, found, state.closest)
    for column in columns:
        channel, baseline = state.channels[column], state.channel_baselines[column, IN_FORCE]
        if not np.isnan(channel["residual"]):
            at_random = min(state.closest[column], 1e35)
            channel["random_residual"] = _log_distance(at_random, graph.scales[column])
            excess += channel_excess(channel, baseline, stats["lost"], graph.slow[column])
            strict_excess += channel_excess(channel, baseline, stats["lost"], False)
            channels += 1
    stats["scored"], stats["excess"] = channels > 0, excess / max(channels, 1)
    stats["strict_excess"] = strict_excess / max(channels, 1)
