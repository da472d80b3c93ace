"""What the peer detector keeps about each channel and sensor.

A channel's *residual* is the log of its distance, in deviations, to the closest of its readings in
the reference frames where its peers read as they do now. The residual less its baseline is the
*excess*: 0.7 means twice as far off as usual.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.rng import RngState
from iobt_edge.kernels.trust.peer.graph import PeerGraph
from iobt_edge.kernels.trust.peer.neighbours import Distances

CHANNEL_STATS = np.dtype(
    [
        ("residual", np.float32),
        ("random_residual", np.float32),  # to frames taken at random
        ("step", np.float32),  # the log distance to its own last reading
        ("last", np.float32),
        ("outlier_rate", np.float32),  # how often it has lately been far off
        ("excess", np.float32),
        ("slow_score", np.float32),  # the excess, averaged over longer
        ("bias", np.float32),  # from -1, always low, to 1, always high
        ("roughness", np.float32),  # its steps less their baseline
        ("nearest", np.float32),  # its reading in the nearest frame
        ("seen", np.float32),  # these two as of the last time that it was off
        ("expected", np.float32),
    ],
    align=True,
)
SENSOR_STATS = np.dtype(
    [
        ("excluded", np.bool_),  # its readings join neither the reference nor its baselines
        ("reported", np.bool_),  # since the last check
        ("still", np.bool_),  # it may be frozen
        ("present", np.bool_),
        ("healthy", np.bool_),  # trusted, present and moving: it serves as a peer in this check
        ("scored", np.bool_),  # in this check
        ("healthy_peers", np.int32),
        ("checks", np.int64),
        ("next_rollover", np.int64),  # the check at which its baselines move up a generation
        ("nearest", np.int64),  # reference frame
        ("lost", np.float32),  # the share of its correlation that is with peers that cannot serve
        ("excess", np.float32),
        ("strict_excess", np.float32),  # the same, with no allowance for slow channels
        ("mean_excess", np.float32),  # a moving average of that
        ("slow_score", np.float32),  # a moving average of the excess that its peers do not share
        ("outlier_rate", np.float32),  # of its worst channel
        ("channel_score", np.float32),  # the slow score of its worst channel
        ("score", np.float32),  # above 1 is a fault
    ],
    align=True,
)

# Baselines come into force two generations late, or a fault would become normal before it is found.
IN_FORCE, PENDING, DRAFT = GENERATIONS = range(3)
CHANNEL_BASELINE = np.dtype(  # means, but a mean square for the outlier rate
    [(name, np.float32) for name in ("residual", "random_residual", "step", "outlier_rate")],
    align=True,
)
SENSOR_BASELINE = np.dtype(  # the mean square of its mean excess, and the mean of its remoteness
    [(name, np.float32) for name in ("variance", "remoteness")], align=True
)


class PeerState(NamedTuple):
    reference: Readings  # by column and frame
    labels: Readings  # by task and frame
    hours: Readings  # by frame: its time of day, from 0 to 24
    unusable: Distances  # by frame: FAR if it is free or too recent, and else 0
    graph: PeerGraph
    channels: NDArray[Any]
    sensors: NDArray[Any]
    channel_baselines: NDArray[Any]  # by column and generation
    sensor_baselines: NDArray[Any]  # by sensor and generation
    peak_outlier_rates: Readings  # by sensor, since it was flagged
    rng: RngState
    distances: Distances  # scratch, by sensor and frame, with two rows more
    sums: Readings  # scratch, by frame
    closest: Readings  # scratch, by column
    healthy_peers: Indices  # scratch
    found: Indices  # scratch
