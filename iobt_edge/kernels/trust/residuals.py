"""How far each of a sensor's channels is from what its peers lead us to expect."""

from typing import Any

import numpy as np

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.court import IN_FORCE, Court
from iobt_edge.kernels.rng import below
from iobt_edge.kernels.trust.neighbours import (
    FAR,
    NEIGHBOURS,
    add_label,
    add_up,
    nearest,
    nearest_of_class,
    same_hour,
)

MIN_GAP, MAX_GAP = 0.01, 3.0  # deviations: nearer is not better, and further is not worse
SECOND_LOOK = 1.0  # the excess at which another explanation is looked for
PEERLESS = 0.35  # less than this is all that its peers usually take off a channel's gap
SMALL_STEP = -2.0  # about an eighth of a deviation
WANDERING = -0.3  # and its last reading is usually at most this much further off than they are


@inner_kernel
def _log_gap(apart: float, scale: float) -> float:
    return float(np.log(np.float32(MIN_GAP + min(apart * scale, MAX_GAP))))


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
def _narrow(court: Court, columns: Indices, row: Readings, frames: Indices) -> float:
    """Lower each channel's gap if these frames come closer. Returns the mean excess."""
    excess, channels = 0.0, 0
    _find_closest(court.reference, columns, row, frames, court.closest)
    for column in columns:
        habit = court.habits[column]
        if court.closest[column] < np.inf:
            gap = _log_gap(court.closest[column], court.survey.scales[column])
            habit["gap"] = habit["gap"] if habit["gap"] < gap else gap
        if not np.isnan(habit["gap"]):
            excess += habit["gap"] - court.channel_norms[IN_FORCE, column]["gap"]
            channels += 1
    return excess / max(channels, 1)


@inner_kernel
def channel_excess(habit: Any, norm: Any, lost: float, adrift: bool) -> float:
    """How far a channel's gap is above what its remaining peers could be expected to achieve."""
    told, gap = norm["blind_gap"] - norm["gap"], habit["gap"]
    if adrift or (told < PEERLESS and norm["gap"] - norm["step"] > WANDERING):
        # Only its own past predicts it, so it is free to wander.
        gap = min(gap, habit["step"], max(habit["step"] - SMALL_STEP, 0.0) + norm["gap"])
    return float(gap - norm["gap"] - lost * max(told, 0.0))


@inlined_kernel
def examine(
    court: Court,
    frames: int,
    sensor: int,
    row: Readings,
    hour: float,
    labels: Readings,
    classes: Indices,
) -> None:
    """Measure a sensor's gaps and excess. `court.distances` holds each sensor's for this row."""
    survey, case, found = court.survey, court.cases[sensor], court.found
    columns = survey.columns[survey.starts[sensor] : survey.starts[sensor + 1]]
    total, scratch = court.distances[-1][:frames], court.distances[-2][:frames]
    ties = kept = 0.0
    case["witnesses"] = 0
    for place, peer in enumerate(survey.peers[sensor]):
        ties += survey.ties[sensor, place] ** 2
        if peer >= 0 and court.cases[peer]["speaks"]:
            court.witnesses[case["witnesses"]] = peer
            kept += survey.ties[sensor, place] ** 2
            case["witnesses"] += 1
    witnesses = court.witnesses[: case["witnesses"]]
    add_up(court.distances, witnesses, court.barred, court.reference[columns[0]], total)
    if not case["witnesses"] or nearest(total, found) < NEIGHBOURS:
        return
    case["lost"], case["nearest"] = 1 - kept / ties, found[0]

    for column in columns:
        court.habits[column]["gap"] = np.nan
    excess = _narrow(court, columns, row, found)
    for column in columns:
        habit = court.habits[column]
        habit["nearest"] = court.reference[column, found[0]]
        if not np.isnan(row[column]):
            habit["step"] = _log_gap(abs(row[column] - habit["last"]), survey.scales[column])
            habit["last"] = row[column]
    # Its peers may mistake a change of season for another hour of the day.
    if excess > SECOND_LOOK and survey.daily[sensor] and not np.isnan(hour):
        same_hour(total, court.hours, hour, scratch)
        excess = _narrow(court, columns, row, found[: nearest(scratch, found)])
    for task in range(len(labels)):
        labelled = not np.isnan(labels[task])
        # With a label, frames that share it may explain the reading. Without, any class that
        # the peers cannot rule out may: this could be the only sensor to see it.
        for name in range((1 if labelled else classes[task]) if excess > SECOND_LOOK else 0):
            if labelled:
                scale, weight = survey.label_scales[task], 1 + case["witnesses"]
                add_label(total, court.labels[task], labels[task], scale, weight, scratch)
                size = nearest(scratch, found)
            else:
                size = nearest_of_class(total, court.labels[task], name, scratch, found)
            excess = _narrow(court, columns, row, found[:size]) if size else excess

    for place in range(NEIGHBOURS):
        found[place] = frames
        while found[place] >= frames or total[found[place]] == FAR:
            found[place] = below(court.dice, len(court.barred))
    excess, surprise, channels = 0.0, 0.0, 0
    _find_closest(court.reference, columns, row, found, court.closest)
    for column in columns:
        habit, norm = court.habits[column], court.channel_norms[IN_FORCE, column]
        if not np.isnan(habit["gap"]):
            blind = min(court.closest[column], 1e35)
            habit["blind_gap"] = _log_gap(blind, survey.scales[column])
            excess += channel_excess(habit, norm, case["lost"], survey.adrift[column])
            surprise += channel_excess(habit, norm, case["lost"], False)
            channels += 1
    case["judged"], case["excess"] = channels > 0, excess / max(channels, 1)
    case["surprise"] = surprise / max(channels, 1)
