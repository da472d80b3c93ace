"""The counting behind each sensor's state, frame by frame.

The kernel never changes a state. It stops when one is due to change, and trust/state.py does that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, brief_kernel

UNHEARD, PROBATION, TRUSTED, SUSPECT, QUARANTINED, ABSENT = range(6)  # states
NO_FAULT, SUSPECTED, CONFIRMED = range(3)  # fault levels
# What may change a state. The first three are the fault levels; the last two come from operators.
UNPROVEN, SILENT, QUARANTINE, VOUCH = range(3, 7)

SENSOR_STATE = np.dtype(
    [
        ("state", np.int8),
        ("fault", np.int8),
        ("confirmed", np.bool_),  # it is, even if `fault` says less so that the sensor stays in use
        ("by_channel", np.bool_),  # the channel checks found the fault, not the detector
        ("overruled", np.bool_),  # an operator has set `fault`, so evidence is ignored
        ("probation", np.int64),  # frames still to serve
        ("unserved", np.int64),  # frames since its last reading, which the next will count for
        ("failures", np.int64),  # recent faults and absences
        ("trusted_at", np.int64),  # the frame at which it last became trusted; 0 if it never has
    ],
    align=True,
)

MAX_FRAMES_SERVED = 8  # by one reading, so that probation always takes a few


@brief_kernel
def advance(
    records: NDArray[Any],
    transitions: Indices,
    on_change: Mask,
    never_dropped: Mask,
    levels: Indices,
    reported: Mask,
    alive: Mask,
    channel_faults: NDArray[Any],
    events: Indices,
    changed: Mask,
    start: int,
    stop: int,
) -> int:
    """Run frames from `start`. Returns the first that changes a state or a fault, or else `stop`.

    `levels` are the detector's. `events` and `changed` are written by sensor, for the last frame.
    """
    for frame in range(start, stop):
        serving, any_changed = 0, False
        for sensor, record in enumerate(records):
            serving += alive[frame, sensor] and record["fault"] != CONFIRMED
        for sensor, record in enumerate(records):
            before = record["fault"], record["confirmed"], record["by_channel"]
            if alive[frame, sensor] and not record["overruled"]:
                record["by_channel"] = channel_faults[frame, sensor]["kind"] > 0
                level = CONFIRMED if record["by_channel"] else levels[sensor]
                record["confirmed"] = level == CONFIRMED
                if level == CONFIRMED != record["fault"]:
                    # The last sensor is only ever suspect, so that predictions go on.
                    level = SUSPECTED if serving == 1 or never_dropped[sensor] else level
                    serving -= level == CONFIRMED
                record["fault"] = level

            # A sensor that reports on change may be quiet for hours. It skips the first
            # probation, and serves later ones without having to report.
            if on_change[sensor] and record["state"] == UNHEARD:
                record["probation"] = 0
            record["unserved"] = min(record["unserved"] + alive[frame, sensor], MAX_FRAMES_SERVED)
            if reported[frame, sensor] or (on_change[sensor] and record["state"] == PROBATION):
                served = 0 if record["fault"] else record["unserved"]
                record["probation"], record["unserved"] = max(record["probation"] - served, 0), 0

            event = record["fault"] or (UNPROVEN if record["probation"] else NO_FAULT)
            events[sensor] = event if alive[frame, sensor] else SILENT
            changed[sensor] = (record["fault"], record["confirmed"], record["by_channel"]) != before
            moves = transitions[record["state"], events[sensor]] != record["state"]
            any_changed |= moves or changed[sensor]
        if any_changed:
            return frame
    return stop
