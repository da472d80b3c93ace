"""Which features a channel's past offers, and their names."""

from typing import NamedTuple

import numpy as np

from iobt_edge.kernels import Reals
from iobt_edge.kernels.temporal import CHANGES, LAG, MAX_SPANS, MEAN, SINCE_CHANGE, SPREAD, TREND

# Half-lives in seconds, each about four times the last. They are the same for every period, so
# that a feature keeps its meaning when the period changes.
SPANS = (
    *(0.002, 0.008, 0.03, 0.12, 0.5, 2, 8, 30, 120, 480, 1800, 7200),
    *(28_800, 115_200, 460_800, 1_843_200, 7_372_800, 29_491_200),
)
LONGEST, MIN_SPANS = 7200, 4  # a site gets spans up to this long, and at least so many
LAGS = (1, 2, 4, 6, 9, 13, 19)  # frames

_NAMES = {MEAN: "mean", SPREAD: "spread", TREND: "trend", CHANGES: "changes"}


class Offer(NamedTuple):
    name: str  # that follows the channel's, after a dot
    statistic: int
    place: int  # among the spans, or the lag in frames


def spans_for(period: float) -> Reals:
    """From about two frames up."""
    spans = [span for span in SPANS if span >= 1.5 * period]
    count = max(sum(span <= LONGEST for span in spans), MIN_SPANS)
    return np.array(spans[: min(count, MAX_SPANS)], float)


def offers_for(period: float, lags: bool) -> list[Offer]:
    """In the order in which a wide site, where each channel gets only a few, takes them."""
    spans = spans_for(period)
    places = sorted(range(len(spans)), key=lambda place: abs(place - 1))
    offers = [
        Offer(f"{name}_{duration(spans[place])}", statistic, place)
        for place in places
        for statistic, name in _NAMES.items()
    ]
    offers.sort(key=lambda offer: offer.statistic in (TREND, CHANGES))
    offers.insert(2, Offer("since_change", SINCE_CHANGE, 0))
    offers[3:3] = [Offer(f"lag_{duration(lag * period)}", LAG, lag) for lag in LAGS if lags]
    return offers


def duration(seconds: float) -> str:
    """In the largest unit of which it is a whole number, and with no dot."""
    milliseconds = round(1000 * seconds)
    units = ("h", 3_600_000), ("min", 60_000), ("s", 1000), ("ms", 1)
    return next(f"{milliseconds // size}{unit}" for unit, size in units if not milliseconds % size)
