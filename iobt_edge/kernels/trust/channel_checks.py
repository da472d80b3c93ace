"""Checks of each channel against its range and its own past: spikes, bad values and flat lines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import (
    Indices,
    Mask,
    Readings,
    Reals,
    inlined_kernel,
    inner_kernel,
    lean_kernel,
)
from iobt_edge.kernels.framing import with_owner

SOUND, STUCK, WILD, ERROR_CODE, OUT_OF_RANGE = range(5)

CHANNEL_CHECK = np.dtype(  # what is known of one channel
    [
        ("floor", np.float32),  # the configured range
        ("ceiling", np.float32),
        ("readings", np.int64),
        ("changes", np.int64),
        ("last", np.float32),
        ("passed", np.float32),  # the last reading that was not masked
        ("lowest", np.float32),
        ("highest", np.float32),
        ("centre", np.float64),
        ("reach", np.float64),  # the furthest from the centre that it has lately been
        ("run", np.int64),  # repeats of the last reading
        ("longest", np.int64),  # run
        ("violations", np.int64),  # rises with invalid readings, and falls with the rest
        ("onset", np.int64),  # of the run or of the violations
        ("onset_time", np.float64),
        ("on_change", np.bool_),  # it reports on change, so rests and jumps are normal
        ("masked", np.bool_),
        ("spiked", np.bool_),  # the run began with a spike
        ("fault", np.int8),
    ],
    align=True,
)
CHANNEL_FAULT = np.dtype(  # the worst fault among a sensor's channels in one frame
    [
        ("kind", np.int8),
        ("column", np.int32),
        ("reading", np.float32),
        ("lowest", np.float32),
        ("highest", np.float32),
        ("longest", np.int64),
        ("onset", np.int64),
        ("onset_time", np.float64),
    ],
    align=True,
)

MIN_READINGS = 32  # or changes, before a channel's past says anything
SPIKE = 2.5  # times its reach
SPIKE_CREDIT = 1.25  # each spike adds to the reach, so that pulses become normal if they recur
DECAY = 1 / 1024  # per reading, of centre and reach
MAX_VIOLATIONS = 3  # invalid readings, soon after one another, that make a fault
VIOLATION_WEIGHT = 8  # of each, where a valid reading takes off 2
MIN_RUN, RUN_FACTOR = 12, 4  # it is stuck after this many repeats, plus this times its record
STILL = 4  # repeats from which a run can count as shared with other sensors
# If over this share of the sensors is still at once, it is the site that has stopped. While labels
# arrive, they vouch for a smaller share.
ALL_STILL, MOST_STILL = 0.8, 0.5
MIN_WILD_READINGS = 16
WILD_SPANS, WILD_FACTOR = 20, 500  # times the span of its past, and times the past's magnitude
# A channel that has idled below IDLE, as power, flow and light do, may jump to anything up to this.
IDLE, MAX_FROM_IDLE = 5, 1e6


@inlined_kernel
def _invalidity(check: Any, value: float, error_codes: Readings) -> int:
    """Why a reading cannot be true, or SOUND."""
    if not check["floor"] <= value <= check["ceiling"]:
        return OUT_OF_RANGE
    low, high = check["lowest"], check["highest"]
    if low <= value <= high:
        return SOUND
    beyond = max(low - value, value - high)
    unusual = beyond > high - low or value < 0 <= low
    if not unusual or check["ceiling"] < np.inf:  # a range that is given says it all
        return SOUND
    for code in error_codes:
        if value == code:
            return ERROR_CODE
    if check["readings"] < MIN_WILD_READINGS or beyond <= WILD_SPANS * (high - low):
        return SOUND
    limit = max(WILD_FACTOR * max(abs(low), abs(high), IDLE), MAX_FROM_IDLE * (0 <= low < IDLE))
    flipped = IDLE <= low < high < 2 * low and value < -high  # a steady level has changed its sign
    return WILD if abs(value) > limit or flipped else SOUND


@lean_kernel
def mask_invalid(checks: NDArray[Any], error_codes: Readings, row: Readings) -> None:
    for column, value in enumerate(row):
        if _invalidity(checks[column], value, error_codes):
            row[column] = np.nan


@inner_kernel
def _is_spike(check: Any, value: float) -> bool:
    if not abs(value - check["centre"]) > SPIKE * check["reach"]:
        return False
    armed = check["readings"] >= MIN_READINGS and check["reach"] > 0 and not check["masked"]
    known = check["on_change"] or value == check["lowest"] or value == check["highest"]
    return bool(armed and not known)


@inner_kernel
def _may_rest(check: Any) -> bool:
    """Whether a constant value is normal here: at zero, or at rest at an end of its scale."""
    at_end = check["last"] <= check["lowest"] or check["last"] >= check["highest"]
    return bool(check["on_change"] or check["last"] == 0 or (at_end and not check["spiked"]))


@inlined_kernel
def _take(check: Any, value: float, invalidity: int, shared_spike: bool, shared_rest: bool) -> bool:
    """Take a fresh reading. Says whether a run or a violation begins here."""
    if invalidity:
        begins = check["violations"] == 0
        check["violations"] = min(
            check["violations"] + VIOLATION_WEIGHT, MAX_VIOLATIONS * VIOLATION_WEIGHT
        )
        if check["violations"] > (MAX_VIOLATIONS - 1) * VIOLATION_WEIGHT or check["on_change"]:
            check["fault"] = invalidity
        check["masked"], check["last"], check["run"] = True, value, 0
        return bool(begins)
    check["violations"] = 0 if check["on_change"] else max(check["violations"] - 2, 0)

    spike = _is_spike(check, value) and not shared_spike
    repeats = value == check["last"]
    if check["run"] and (shared_rest or not repeats):
        passing = check["last"] != 0 and not check["lowest"] <= value <= check["highest"]
        if passing or not _may_rest(check):
            # One that was stuck is given some credit, in case we were wrong.
            sound = shared_rest or check["fault"] == SOUND
            check["longest"] = (
                max(check["longest"], check["run"]) if sound else 2 * check["longest"] + 1
            )
    check["run"] = check["run"] + 1 if repeats else 0
    check["changes"] += not repeats
    check["spiked"] = check["spiked"] if repeats else spike
    check["last"], check["masked"] = value, spike
    if spike:
        check["reach"] *= SPIKE_CREDIT
    else:
        check["readings"] += 1
        check["passed"] = value
        check["lowest"], check["highest"] = (
            min(check["lowest"], value),
            max(check["highest"], value),
        )
        check["centre"] += (value - check["centre"]) * max(1 / check["readings"], DECAY)
        check["reach"] = max(check["reach"] * (1 - DECAY), abs(value - check["centre"]))

    if check["violations"] == 0:
        too_long = check["run"] > MIN_RUN + RUN_FACTOR * check["longest"]
        familiar = check["changes"] >= MIN_READINGS
        check["fault"] = STUCK if too_long and familiar and not _may_rest(check) else SOUND
    return not repeats and check["violations"] == 0


@lean_kernel
def check_channels(
    seqs: Indices,
    times: Reals,
    fresh: Mask,
    teaching: Mask,
    channels: Indices,
    owners: Indices,
    checks: NDArray[Any],
    error_codes: Readings,
    marks: Mask,
    values: Readings,
    shown: Readings,
    faults: NDArray[Any],
) -> None:
    """Mask bad readings, and note each sensor's fault in `faults`, by frame and sensor.

    A masked reading becomes NaN in `values`, which teach, and the last good one in `shown`, from
    which members predict. What most sensors do at once is no fault. `marks` is scratch.
    """
    heard, spiking, sound, still = marks[0], marks[1], marks[2], marks[3]
    for frame in range(len(values)):
        marks[:], row, shown_row, is_fresh = False, values[frame], shown[frame], fresh[frame]
        for place in range(len(row)):
            shown_row[place] = row[place]
        pardoned = STUCK if teaching[frame] else SOUND  # a label can end a shared rest's fault
        for channel in channels:
            column, sensor = with_owner(channel, owners)
            check, value = checks[column], row[column]
            if is_fresh[column]:
                heard[sensor] = True
                if _is_spike(check, value):
                    spiking[sensor] = True
            undecided = check["run"] > STILL or not sound[sensor]
            lively = 2 * check["changes"] > check["readings"] or not _may_rest(check)
            if undecided and lively and check["fault"] <= pardoned and not np.isnan(value):
                sound[sensor] = True
                still[sensor] |= check["run"] > max(check["longest"] - 1, STILL)
        reporting = spikes = voters = rests = 0
        for place in range(len(heard)):
            faults[frame, place]["kind"] = SOUND
            reporting, spikes = reporting + heard[place], spikes + spiking[place]
            voters, rests = voters + sound[place], rests + still[place]

        most_spike, most_rest = (
            2 * spikes > max(reporting, 2),
            rests > max((MOST_STILL if teaching[frame] else ALL_STILL) * voters, 1),
        )
        for channel in channels:
            column, sensor = with_owner(channel, owners)
            check, value = checks[column], row[column]
            shared_rest = most_rest and check["fault"] <= pardoned
            if is_fresh[column]:
                invalidity = _invalidity(check, value, error_codes)
                if _take(check, value, invalidity, most_spike, shared_rest):
                    check["onset"], check["onset_time"] = seqs[frame], times[frame]
            if np.isnan(value):
                continue
            if check["masked"]:
                row[column] = np.nan
                shown_row[column] = value if check["fault"] else check["passed"]
            fault = faults[frame, sensor]
            if check["fault"] > fault["kind"]:
                fault["kind"], fault["column"], fault["reading"] = (
                    check["fault"],
                    column,
                    check["last"],
                )
                fault["lowest"], fault["highest"] = check["lowest"], check["highest"]
                fault["longest"] = check["longest"]
                fault["onset"], fault["onset_time"] = check["onset"], check["onset_time"]
