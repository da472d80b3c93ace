"""What a channel's own past can tell: spikes, readings out of range, and being stuck."""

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

SOUND, STUCK, OUT_OF_RANGE = range(3)

GAUGE = np.dtype(  # what is known of one channel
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
        ("longest", np.int64),
        ("strays", np.int64),  # rises with readings out of range, and falls with the rest
        ("onset", np.int64),  # of the run or of the straying
        ("onset_time", np.float64),
        ("exempt", np.bool_),  # it reports on change, so it may rest or leap as it likes
        ("masked", np.bool_),
        ("leapt", np.bool_),  # the run began with a spike
        ("flaw", np.int8),
    ],
    align=True,
)
FLAW = np.dtype(  # what is wrong with one sensor in one frame
    [
        ("kind", np.int8),
        ("still", np.bool_),  # for longer than ever before; if most are, that is no flaw
        ("column", np.int32),
        ("reading", np.float32),
        ("longest", np.int64),
        ("onset", np.int64),
        ("onset_time", np.float64),
    ],
    align=True,
)

FAMILIAR = 32  # readings, or changes, before a channel's past says anything
SPIKE = 2.5  # times its reach
SPIKE_CREDIT = 1.25  # each spike adds to the reach, so that pulses become normal if they recur
FADING = 1 / 1024  # per reading, of centre and reach
STRAYS = 3  # readings out of range, soon after one another, that make a flaw
STRAY_WEIGHT = 8  # readings in range that make up for one that is not
STILL = 4  # repeats from which a run can count as shared with other sensors


@inner_kernel
def _leaps(gauge: Any, value: float) -> bool:
    if not abs(value - gauge["centre"]) > SPIKE * gauge["reach"]:
        return False
    armed = gauge["readings"] >= FAMILIAR and gauge["reach"] > 0 and not gauge["masked"]
    known = gauge["exempt"] or value == gauge["lowest"] or value == gauge["highest"]
    return bool(armed and not known)


@inner_kernel
def _rests(gauge: Any) -> bool:
    """Constant by right: at zero, or where it came to rest at an end of its scale."""
    at_end = gauge["last"] <= gauge["lowest"] or gauge["last"] >= gauge["highest"]
    return bool(gauge["exempt"] or gauge["last"] == 0 or (at_end and not gauge["leapt"]))


@inlined_kernel
def _take(gauge: Any, value: float, shared_leap: bool, shared_rest: bool) -> bool:
    """Update a gauge with a fresh reading. Says whether a run or a straying begins here."""
    if not gauge["floor"] <= value <= gauge["ceiling"]:
        begins = gauge["strays"] == 0
        gauge["strays"] = min(gauge["strays"] + STRAY_WEIGHT, 2 * STRAYS * STRAY_WEIGHT)
        if gauge["strays"] > (STRAYS - 1) * STRAY_WEIGHT:
            gauge["flaw"] = OUT_OF_RANGE
        gauge["masked"], gauge["last"], gauge["run"] = True, value, 0
        return bool(begins)
    gauge["strays"] = max(gauge["strays"] - 1, 0)

    spike = _leaps(gauge, value) and not shared_leap
    repeats = value == gauge["last"]
    if gauge["run"] and (shared_rest or not repeats):
        passing = gauge["last"] != 0 and not gauge["lowest"] <= value <= gauge["highest"]
        if passing or not _rests(gauge):
            sound = gauge["flaw"] == SOUND  # else it is given some credit, in case we were wrong
            gauge["longest"] = (
                max(gauge["longest"], gauge["run"]) if sound else 2 * gauge["longest"] + 1
            )
    gauge["run"] = gauge["run"] + 1 if repeats else 0
    gauge["changes"] += not repeats
    gauge["leapt"] = gauge["leapt"] if repeats else spike
    gauge["last"], gauge["masked"] = value, spike
    if spike:
        gauge["reach"] *= SPIKE_CREDIT
    else:
        gauge["readings"] += 1
        gauge["passed"] = value
        gauge["lowest"], gauge["highest"] = (
            min(gauge["lowest"], value),
            max(gauge["highest"], value),
        )
        gauge["centre"] += (value - gauge["centre"]) * max(1 / gauge["readings"], FADING)
        gauge["reach"] = max(gauge["reach"] * (1 - FADING), abs(value - gauge["centre"]))

    if gauge["strays"] == 0:
        # Run lengths have a long tail, so a channel that does repeat is allowed far more.
        too_long = gauge["run"] > 8 and (gauge["run"] - 8) ** 2 > 16.0 * (gauge["longest"] + 1) ** 3
        familiar = gauge["changes"] >= FAMILIAR
        gauge["flaw"] = STUCK if too_long and familiar and not _rests(gauge) else SOUND
    return not repeats and gauge["strays"] == 0


@lean_kernel
def screen(
    seqs: Indices,
    times: Reals,
    fresh: Mask,
    owners: Indices,
    gauges: NDArray[Any],
    marks: Mask,
    values: Readings,
    shown: Readings,
    flaws: NDArray[Any],
) -> None:
    """Mask bad readings, and note each sensor's flaw in `flaws`, by frame and sensor.

    A masked reading becomes NaN in `values`, which teach, and the last good one in `shown`, from
    which members predict. What most sensors do at once is no fault. `marks` is scratch.
    """
    heard, leaping, sound, still = marks[0], marks[1], marks[2], marks[3]
    for frame in range(len(values)):
        marks[:] = False
        for column, sensor in enumerate(owners):
            gauge, value = gauges[column], values[frame, column]
            if fresh[frame, column]:
                heard[sensor] = True
                if _leaps(gauge, value):
                    leaping[sensor] = True
            news = gauge["run"] > STILL or not sound[sensor]
            if news and gauge["flaw"] == SOUND and not np.isnan(value) and not _rests(gauge):
                sound[sensor] = True
                still[sensor] |= gauge["run"] > max(gauge["longest"] - 1, STILL)
        hearings = leaps = voters = rests = 0
        for sensor in range(len(heard)):
            hearings, leaps = hearings + heard[sensor], leaps + leaping[sensor]
            voters, rests = voters + sound[sensor], rests + still[sensor]
            flaws[frame, sensor]["still"] = still[sensor]

        most_leap, most_rest = 2 * leaps > max(hearings, 2), 2 * rests > max(voters, 2)
        for column, sensor in enumerate(owners):
            gauge, value = gauges[column], values[frame, column]
            shared_rest = most_rest and gauge["flaw"] == SOUND
            if fresh[frame, column] and _take(gauge, value, most_leap, shared_rest):
                gauge["onset"], gauge["onset_time"] = seqs[frame], times[frame]
            shown[frame, column] = value
            if np.isnan(value):
                continue
            if gauge["masked"]:
                values[frame, column] = np.nan
                shown[frame, column] = value if gauge["flaw"] else gauge["passed"]
            flaw = flaws[frame, sensor]
            if gauge["flaw"] > flaw["kind"]:
                flaw["kind"], flaw["column"], flaw["reading"] = gauge["flaw"], column, gauge["last"]
                flaw["longest"] = gauge["longest"]
                flaw["onset"], flaw["onset_time"] = gauge["onset"], gauge["onset_time"]
