"""The moments that the page offers for labelling.

Each holds one steady state. They are picked one by one, each as far as can be from what is taught
and from those picked before, in its readings and in time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.web.views.chart import confidence, outages
from iobt_edge.daemon.web.views.labelled import Stretch
from iobt_edge.daemon.web.views.steady_states import (
    SteadyStates,
    distances,
    steady_states,
    tolerances,
)
from iobt_edge.daemon.web.views.view import UNSURE, Json
from iobt_edge.durations import WEEK
from iobt_edge.history.series import GREATEST, LEAST, MEAN, SUMMARY_STEP, Series
from iobt_edge.history.store import SUMMARY_SPAN
from iobt_edge.kernels import Readings, Reals
from iobt_edge.numeric import blank
from iobt_edge.threads import in_thread

MAX_MOMENTS = 4
FRAMES_PER_POINT = 4  # so a state must last for at least three times as many
WINDOWS, WINDOW_POINTS = 8, 240  # of a long history, only so much is read at that resolution
OVERVIEW_POINTS = 2016  # from which those windows are chosen: five minutes each, in a week
MIXED_RANGE = 2.0  # times the usual range within such a point, beyond which it holds a change
MAX_TAUGHT = 256  # frames of memory that each state is compared with
DISTINCT = 1.0  # the distance from which two states are not the same
FAR = 4.0  # the distance beyond which a state is simply new, and its time and length decide
AMPLE_POINTS = 15  # of a state, beyond which its length does not matter


@dataclass(frozen=True, slots=True)
class HistorySample:
    """Parts of history at fine resolution, and the steady states in them."""

    series: Series
    states: SteadyStates


async def sample_history(
    history: SiteHistory, features: Sequence[str], now: float, resolution: float
) -> HistorySample:
    """Read a short history whole. Of a long one, read windows that are unlike each other."""
    step = FRAMES_PER_POINT * resolution
    end = (
        math.floor(now / step) * step
    )  # on a grid, so that a moment stays the same when read again
    points = max(math.floor((end - max(history.since, now - WEEK)) / step), 1)
    # A longer read would come from summaries, whose points may be too long to show a change.
    max_points = math.ceil(SUMMARY_SPAN / step) - 1 if step < 2 * SUMMARY_STEP else points
    start, window_points = end - points * step, min(WINDOW_POINTS, max_points)
    if points <= min(WINDOWS * window_points, max_points):
        series = await history.series(start, end, points, features)
    else:
        overview = await history.series(start, end, min(OVERVIEW_POINTS, points), features)
        length = window_points * step
        ends = np.floor(_window_ends(overview, features, length) / step) * step
        parts = [await history.series(at - length, at, window_points, features) for at in ends]
        series = Series.joined(parts)
    for first, last in await outages(history, start, end):
        series.values[(series.ends > first) & (series.starts < last)] = np.nan
    return HistorySample(series, await in_thread(lambda: steady_states(series, features)))


def moments(
    found: HistorySample, task: str, taught: Readings, labelled: Sequence[Stretch]
) -> list[Json]:
    """Latest first. `taught` has the readings that the task remembers, of the sample's features."""
    series, states = found.series, found.states
    if not states.points:
        return []
    starts = series.starts[[points.start for points in states.points]]
    ends = series.ends[[points.stop - 1 for points in states.points]]
    by_point = np.nan_to_num(confidence(series, task), nan=1)
    unsure = np.array([by_point[points].mean() < UNSURE for points in states.points])
    novelty = _novelty(states, taught)
    worth = np.maximum(novelty, unsure * FAR / 2)
    for stretch in labelled:
        worth[(starts <= stretch.end) & (stretch.start <= ends)] = 0
    lengths = np.array([points.stop - points.start for points in states.points])
    picked = _pick(states, worth, (starts + ends) / 2, np.minimum(lengths / AMPLE_POINTS, 1))
    return [
        {
            "start": starts[at],
            "end": ends[at],
            "why": "new" if novelty[at] >= DISTINCT else "unsure",
        }
        for at in sorted(picked, reverse=True)
    ]


def _novelty(states: SteadyStates, taught: Readings) -> Reals:
    """By state, the distance to the nearest frame that was taught."""
    novelty = np.full(len(states.points), FAR)
    comparable = taught[~np.isnan(taught / states.tolerances).all(axis=1)]
    for frame in comparable[:: math.ceil(len(comparable) / MAX_TAUGHT) or 1]:
        novelty = np.minimum(novelty, distances(states.readings, frame, states.tolerances))
    return novelty


def _pick(states: SteadyStates, worth: Reals, times: Reals, ampleness: Reals) -> list[int]:
    picked: list[int] = []
    spacing, gaps = np.ptp(times) / MAX_MOMENTS or 1.0, np.full(len(times), np.inf)
    while len(picked) < MAX_MOMENTS and (wanted := worth >= DISTINCT).any():
        scores = wanted * worth * (1 + np.minimum(gaps / spacing, 1)) * (1 + ampleness)
        picked.append(best := len(scores) - 1 - int(scores[::-1].argmax()))  # the latest of equals
        unlikeness = distances(states.readings, states.readings[best], states.tolerances)
        worth, gaps = np.minimum(worth, unlikeness), np.minimum(gaps, abs(times - times[best]))
    return picked


def _window_ends(overview: Series, features: Sequence[str], length: float) -> Reals:
    """The latest window, and then each time the one furthest from those in readings and in time."""
    values = overview.only(features).values
    means, ranges = values[:, MEAN], np.nan_to_num(values[:, GREATEST] - values[:, LEAST])
    units, has_readings = tolerances(means), ~blank(means)
    usual_ranges = np.median(ranges[has_readings], axis=0) if has_readings.any() else 0
    mixes_states = (ranges > MIXED_RANGE * usual_ranges + units).any(axis=1)
    centres = (overview.starts + overview.ends) / 2
    ends = np.minimum(centres + length / 2, overview.ends[-1])
    chosen, apart, gaps = [len(ends) - 1], np.full(len(ends), np.inf), np.full(len(ends), np.inf)
    while len(chosen) < WINDOWS:
        if has_readings[latest := chosen[-1]]:
            apart = np.minimum(apart, distances(means, means[latest], units))
        gaps = np.minimum(gaps, abs(ends - ends[latest]))
        if not (free := has_readings & (gaps > length)).any():
            break
        # A point that mixes two known states is unlike both, but lies between them.
        lowest, highest = np.fmin.reduce(means[chosen]), np.fmax.reduce(means[chosen])
        beyond = distances(means, means.clip(lowest, highest), units)
        scores = np.where(mixes_states, beyond, apart) + FAR * gaps / np.ptp(ends)
        chosen.append(int(np.where(free, scores, 0).argmax()))
    return np.sort(ends[chosen])
