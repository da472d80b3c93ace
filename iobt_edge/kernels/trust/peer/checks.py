"""The peer detector's loop over frames: check the sensors, then learn from the frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Readings, inner_kernel, lean_kernel
from iobt_edge.kernels.rng import uniform
from iobt_edge.kernels.simd import LANES
from iobt_edge.kernels.trust.frames import SensorFrames
from iobt_edge.kernels.trust.peer.neighbours import FAR
from iobt_edge.kernels.trust.peer.reference import (
    FREE,
    ReferenceIndex,
    add_frame,
    exclude,
    hour_of,
)
from iobt_edge.kernels.trust.peer.score import MIN_CHECKS, score_sensors
from iobt_edge.kernels.trust.peer.statistics import PeerState
from iobt_edge.kernels.trust.state import (
    CLEAN,
    DOUBTFUL,
    FAILED,
    FAULTY,
    PASSED,
    TRUSTED,
    UNCHECKED,
)

INTERVAL = 4  # frames between checks
PASSING_SCORE, FAILING_SCORE = 0.4, 0.8
CLEAN_EXCESS = 0.5
DELAY = 16  # a frame becomes usable once it is one part in this many of the site's age old
TEACHING = 64  # frames after any label in which the site counts as being taught
SEASONS_SHOW = 14 * 86_400  # seconds of age
SEVERE = 0.3  # outlier rate
DISAGREEMENT, DISAGREEMENT_ENDS = 0.6, 0.3  # anomaly rates


@inner_kernel
def _result(stats: Any, labelled: bool) -> int:
    if stats["score"] < PASSING_SCORE:
        return CLEAN if stats["excess"] < CLEAN_EXCESS else PASSED
    if not stats["score"] > FAILING_SCORE:
        return UNCHECKED
    # Two sensors that disagree cannot settle which is wrong, unless a label does.
    if not stats["scored"] or stats["healthy_peers"] + labelled < 2:
        return FAILED
    return FAULTY if stats["score"] > 1 else DOUBTFUL


@inner_kernel
def _check(
    state: PeerState,
    index: ReferenceIndex,
    records: NDArray[Any],
    seq: int,
    time: float,
    row: Readings,
    labels: NDArray[Any],
    max_age: int,
    evidence: NDArray[Any],
) -> bool:
    """Check one frame. Says whether that raises a fault or changes the site's disagreement."""
    site = index.site[0]
    site["checks"] += 1
    site["began"] = min(site["began"], time)
    labelled = taught = np.bool_(False)
    for task, label in enumerate(labels):
        current = label["about"] >= seq - INTERVAL
        index.labels[task] = label["target"] if current else np.nan
        labelled |= current
        taught |= label["arrived"] >= seq - TEACHING
    used = 0  # slots of the reference, which fills from the start
    for slot in range(len(index.usable_from)):
        state.unusable[slot] = 0 if index.usable_from[slot] <= seq else FAR
        used += index.added_at[slot] != FREE
    hour = hour_of(time) if time - site["began"] > SEASONS_SHOW else np.nan
    slots = -(-used // LANES) * LANES
    score_sensors(
        state, records, slots, row, hour, index.labels, index.classes, bool(taught), max_age
    )

    established, anomalous, news = 0, 0, False
    for sensor, stats in enumerate(state.sensors):
        record = records[sensor]
        if stats["scored"] and record["state"] == TRUSTED and stats["checks"] > MIN_CHECKS:
            established, anomalous = established + 1, anomalous + (stats["excess"] > 1)
        if stats["reported"] and not record["overruled"]:
            result = evidence[sensor]["result"] = _result(stats, bool(labelled))
            evidence[sensor]["severe"] = state.peak_outlier_rates[sensor] >= SEVERE
            news |= result - FAILED > record["fault"]
        stats["reported"] = False
    before = site["disagreement"]
    if established:
        site["anomaly_rate"] += ((2 * anomalous >= established > 1) - site["anomaly_rate"]) / 16
        threshold = DISAGREEMENT_ENDS if before else DISAGREEMENT
        site["disagreement"] = site["anomaly_rate"] > threshold
    return bool(news or site["disagreement"] != before)


@lean_kernel
def learn_frame(
    state: PeerState,
    index: ReferenceIndex,
    records: NDArray[Any],
    frames: SensorFrames,
    frame: int,
    owners: Indices,
    max_age: int,
) -> None:
    """Keep faulty sensors out of the reference, and offer a checked frame to it."""
    site, peaks, time = index.site[0], state.peak_outlier_rates, frames.times[frame]
    for sensor, stats in enumerate(state.sensors):
        record = records[sensor]
        faulty = frames.channel_faults[frame, sensor]["kind"] > 0 and not record["overruled"]
        if index.checked[0]:
            peaks[sensor] = max(peaks[sensor], stats["outlier_rate"]) if record["fault"] else 0
            # A mild disagreement may be a season that is new to us. The tasks do without the
            # sensor, but the reference goes on learning it, so that it is not shut out for good.
            seasonal = time - site["began"] > SEASONS_SHOW and peaks[sensor] < SEVERE
            faulty |= record["fault"] > 0 and not seasonal
            stats["excluded"] &= record["fault"] > 0
        if faulty and not stats["excluded"]:
            exclude(state, index.added_at, sensor, record["onset"])

    age = min(site["checks"], max_age)
    if index.checked[0] and uniform(state.rng) * age < len(index.added_at):  # reservoir sampling
        delay = INTERVAL * max(age // DELAY, 4)
        add_frame(state, index, frames.values[frame], owners, frames.seqs[frame], time, delay)


@lean_kernel
def score_frames(
    state: PeerState,
    index: ReferenceIndex,
    records: NDArray[Any],
    frames: SensorFrames,
    owners: Indices,
    max_age: int,
    evidence: NDArray[Any],
) -> int:
    """Run frames until one brings news, and say how many ran. The last is left to be learned."""
    for frame in range(len(evidence)):
        if frame:
            learn_frame(state, index, records, frames, frame - 1, owners, max_age)
        any_reported = False
        for sensor, stats in enumerate(state.sensors):
            stats["reported"] |= frames.reported[frame, sensor]
            stats["still"] = frames.channel_faults[frame, sensor]["still"]
            any_reported |= stats["reported"]
        seq, time, row = frames.seqs[frame], frames.times[frame], frames.values[frame]
        index.checked[0] = any_reported and seq % INTERVAL == 0
        if index.checked[0] and _check(
            state, index, records, seq, time, row, frames.labels[frame], max_age, evidence[frame]
        ):
            return frame + 1
    return len(evidence)
