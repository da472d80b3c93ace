"""All that is kept in order to judge sensors by their peers.

A channel's *gap* is its distance, in deviations, to the closest of its own readings in the
reference frames where its peers read as they do now. Gaps are kept as logarithms, and a gap less
its norm is an *excess*: 0.7 means twice as far off as usual.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.rng import RngState
from iobt_edge.kernels.trust.neighbours import Distances, Survey

NEVER = -(2**62)

HABIT = np.dtype(  # of one channel, now and lately
    [
        ("gap", np.float32),
        ("blind_gap", np.float32),  # to frames taken at random
        ("step", np.float32),  # to its own last reading
        ("last", np.float32),
        ("glare", np.float32),  # how often it has been far off
        ("excess", np.float32),
        ("evidence", np.float32),  # the same over longer
        ("lean", np.float32),  # from -1, always low, to 1, always high
        ("roughness", np.float32),  # its steps over their norm
        ("nearest", np.float32),  # its reading in the nearest frame
        ("seen", np.float32),  # these two as of the last time that it was off
        ("expected", np.float32),
    ],
    align=True,
)
CASE = np.dtype(  # of one sensor
    [
        ("witness", np.bool_),  # in good standing, so it speaks for and against others
        ("shunned", np.bool_),  # so its readings join neither the reference nor its norms
        ("heard", np.bool_),  # since the last hearing
        ("still", np.bool_),  # it may be frozen
        ("present", np.bool_),
        ("speaks", np.bool_),  # as a witness at this hearing
        ("judged", np.bool_),
        ("witnesses", np.int32),
        ("hearings", np.int64),
        ("next_reform", np.int64),  # the hearing at which its norms move up
        ("nearest", np.int64),  # reference frame
        ("lost", np.float32),  # the share of its ties that are to no present witness
        ("excess", np.float32),
        ("surprise", np.float32),  # the excess, were none of its channels adrift
        ("mood", np.float32),  # its surprise lately
        ("evidence", np.float32),  # its excess lately, less what its peers share of it
        ("glare", np.float32),  # of its worst channel
        ("worst_evidence", np.float32),  # of one channel
        ("score", np.float32),  # 1 convicts
    ],
    align=True,
)

# Norms come into force late, or a fault would become the norm before it was proven.
IN_FORCE, PENDING, DRAFT = GENERATIONS = range(3)
CHANNEL_NORM = np.dtype(  # means, but a mean square for the glare
    [(name, np.float32) for name in ("gap", "blind_gap", "step", "glare")], align=True
)
SENSOR_NORM = np.dtype(  # the mean square of its mood, and the mean of its remoteness
    [(name, np.float32) for name in ("unrest", "remoteness")], align=True
)


class Court(NamedTuple):
    reference: Readings  # by column and frame
    labels: Readings  # by task and frame
    hours: Readings  # by frame: its time of day, from 0 to 24
    barred: Distances  # by frame: 0, or FAR if it is free or too recent
    survey: Survey
    habits: NDArray[Any]
    cases: NDArray[Any]
    channel_norms: NDArray[Any]  # by generation and column
    sensor_norms: NDArray[Any]  # by generation and sensor
    dice: RngState
    distances: Distances  # scratch, by sensor and frame, with two rows more
    sums: Readings  # scratch, by frame
    closest: Readings  # scratch, by column
    witnesses: Indices  # scratch
    found: Indices  # scratch
