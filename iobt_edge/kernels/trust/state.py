"""The counting behind each sensor's state: faults, recovery and probation, frame by frame.

The kernel never changes a state. It stops when one is due to change, and trust/state.py does that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Reals, inner_kernel, lean_kernel

UNHEARD, PROBATION, TRUSTED, SUSPECT, QUARANTINED, ABSENT = range(6)  # states
NO_FAULT, SUSPECTED, CONFIRMED = range(3)  # how sure a fault is
# What may change a state. The first three are the fault levels; the last two come from operators.
UNPROVEN, SILENT, QUARANTINE, VOUCH = range(3, 7)

SENSOR_STATE = np.dtype(
    [
        ("state", np.int8),
        ("fault", np.int8),
        ("overruled", np.bool_),  # an operator has set `fault`, so evidence is ignored
        ("probation", np.int64),  # frames still to serve
        ("unserved", np.int64),  # frames since its last reading, which the next will count for
        ("passes", np.int64),  # checks passed in a row
        ("recovery", np.int64),  # passes that clear the fault
        ("severe_recovery", np.int64),  # the same, if the fault turns out to be severe
        ("onset", np.int64),  # the last frame before which nothing was amiss
        ("onset_time", np.float64),
        ("failures", np.int64),  # recent faults and absences
        ("trusted_at", np.int64),  # the frame at which it last became trusted; 0 if it never has
    ],
    align=True,
)

# The results of a detector's check on a sensor.
UNCHECKED = 0  # or inconclusive
CLEAN = 1  # passed, with no trace of a fault: any later fault began after this
PASSED = 2
FAILED = 3  # but it cannot be blamed, for want of a second opinion
DOUBTFUL = FAILED + SUSPECTED
FAULTY = FAILED + CONFIRMED
EVIDENCE = np.dtype([("result", np.int8), ("severe", np.bool_)])

ONSET_MARGIN = 16  # frames for which a fault may have been under way at the last clean check
MAX_FRAMES_SERVED = 8  # by one reading, so that probation always takes a few


@inner_kernel
def _take_evidence(record: Any, evidence: Any, seq: int, time: float) -> None:
    if evidence["severe"]:
        record["recovery"] = max(record["recovery"], record["severe_recovery"])
    if evidence["result"] >= FAILED:
        record["passes"] = 0
        record["fault"] = max(record["fault"], evidence["result"] - FAILED)
        return
    record["passes"] += 1
    if record["passes"] >= record["recovery"]:
        record["fault"] = NO_FAULT
    if evidence["result"] == CLEAN and not record["fault"]:
        record["onset"], record["onset_time"] = seq - ONSET_MARGIN, time


@lean_kernel
def advance(
    records: NDArray[Any],
    transitions: Indices,
    on_change: Mask,
    seqs: Indices,
    times: Reals,
    reported: Mask,
    alive: Mask,
    channel_faults: NDArray[Any],
    evidence: NDArray[Any],
    events: Indices,
) -> int:
    """Run frames until a state or a fault level changes. Returns that frame, or -1 if none does.

    There is one frame for each row of `evidence`. `events` gets each sensor's event in the last.
    """
    for frame in range(len(evidence)):
        changed, serving = False, 0
        for sensor, record in enumerate(records):
            result, before = evidence[frame, sensor]["result"], record["fault"]
            contradicted = result < FAILED and channel_faults[frame, sensor]["kind"] > 0
            if result != UNCHECKED and not record["overruled"] and not contradicted:
                _take_evidence(record, evidence[frame, sensor], seqs[frame], times[frame])
            changed |= record["fault"] != before
            serving += alive[frame, sensor] and record["fault"] != CONFIRMED

        for sensor, record in enumerate(records):
            channel_fault, before = channel_faults[frame, sensor], record["fault"]
            if channel_fault["kind"] and not record["overruled"]:
                if not record["fault"]:
                    record["onset"] = channel_fault["onset"]
                    record["onset_time"] = channel_fault["onset_time"]
                if record["fault"] != CONFIRMED:  # the last sensor is only ever suspect
                    record["fault"] = CONFIRMED if serving > 1 else SUSPECTED
                    serving -= serving > 1
                record["passes"] = 0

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
            changed |= record["fault"] != before
            changed |= transitions[record["state"], events[sensor]] != record["state"]
        if changed:
            return frame
    return -1
