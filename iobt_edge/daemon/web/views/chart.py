"""The history chart and the sensor plots, from one read of history."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.daemon.history.service import SiteHistory
from iobt_edge.daemon.web.views.view import Json
from iobt_edge.durations import DAY, HOUR, WEEK
from iobt_edge.history import outputs
from iobt_edge.history.series import GREATEST, LEAST, MEAN, Series
from iobt_edge.kernels import Readings

COLUMNS = 240  # at most, across the chart
MIN_COLUMNS = 30  # so that a site's first frames do not fill the chart
PLOT_STRIDE = 3  # columns of the chart in one point of a sensor's plot
MIN_LIVE_SPAN = 60.0  # seconds
OUTGROWN = 3  # the page starts on a longer span once history is this many times as long
MAX_OUTAGE_EVENTS = 200


def spans(period: float) -> list[float]:
    """The seconds that the chart can show. The first is for watching live, at a frame a column."""
    live = max(COLUMNS * period, MIN_LIVE_SPAN)
    return [*[live] * (live <= HOUR / 2), HOUR, DAY, WEEK]


def first_span(period: float, age: float) -> float:
    """The span on which to open the page, if history is so many seconds long."""
    return next(span for span in spans(period) if span >= min(age / OUTGROWN, DAY))


class Window(NamedTuple):
    """The columns of a chart. They lie on a grid of time, so that it scrolls without flickering."""

    start: float
    step: float
    columns: int

    @classmethod
    def of(cls, span: float, end: float, since: float, period: float) -> Self:
        """The `span` up to `end`, or as much of it as lies after `since`, when history begins."""
        step, length = max(span / COLUMNS, period), min(span, end - since)
        while step >= 2 * period and length <= step * COLUMNS / 2:
            step /= 2
        columns = min(max(math.ceil(length / step) + 1, MIN_COLUMNS), math.ceil(span / step))
        return cls((math.ceil(end / step) - columns) * step, step, columns)

    @property
    def end(self) -> float:
        return self.start + self.columns * self.step


async def chart(history: SiteHistory, window: Window, task: str, features: Sequence[str]) -> Json:
    """A value for each column, or null. For a class, that is the share of the column's time."""
    series = await history.series(window.start, window.end, window.columns, features)

    def output(part: str) -> Readings:
        return np.ascontiguousarray(series.of(outputs.column(task, part)))

    shares = series.class_shares(task)
    return window._asdict() | {
        "classes": [(name, each.round(2)) for name, each in shares.items() if (each > 0).any()],
        "confidence": confidence(series, task).round(2),
        "number": output(outputs.NUMBER),
        "low": output(outputs.LOW),
        "high": output(outputs.HIGH),
        "plots": _plots(series.only(features), window),
        "outages": await outages(history, window.start, window.end),
    }


def confidence(series: Series, task: str) -> Readings:
    """By point; NaN where nothing was predicted."""
    predicted = ~np.isnan(series.of(outputs.column(task, outputs.NUMBER)))
    for share in series.class_shares(task).values():
        predicted |= share > 0
    return np.where(predicted, series.of(outputs.column(task, outputs.CONFIDENCE)), np.nan)


async def outages(history: SiteHistory, start: float, end: float) -> list[tuple[float, float]]:
    """The parts of a range without a usable broker, in which frames only held old values."""
    found, began = [], None
    for event in await history.events(end=end, limit=MAX_OUTAGE_EVENTS, kinds=["outage", "start"]):
        if event.details.get("state", "online") != "online":
            began = began or event.time
        elif began:
            found.append((began, event.details.get("since", event.time)))  # a run's last moment
            began = None
    found += [(began, end)] if began else []
    return [(max(first, start), last) for first, last in found if last > start]


def _plots(series: Series, window: Window) -> Json:
    step = PLOT_STRIDE * window.step
    first, last = math.floor(window.start / step), math.ceil(window.end / step)
    edges = np.linspace(first * step, last * step, last - first + 1)
    by_feature = np.ascontiguousarray(series.binned(edges).values.T)
    traces = [
        (name, {"least": values[LEAST], "mean": values[MEAN], "greatest": values[GREATEST]})
        for name, values in zip(series.names, by_feature, strict=True)
    ]
    return {"start": edges[0], "step": step, "traces": traces}
