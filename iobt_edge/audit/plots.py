"""The geometry of the page's plots, which are plain SVG paths so that thousands stay small."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from iobt_edge.audit.envelope import Trace
from iobt_edge.kernels import Indices

WIDTH, HEIGHT = 2000, 200  # in the units of a path, which the page stretches to fit
TICKS = 6  # about the most that fit on a phone
# Of ticks that are years, months, days, hours, minutes or seconds apart.
TICK_FORMATS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
GAP = 4  # usual steps between readings, beyond which the line is broken


class Plot(NamedTuple):
    low: float  # the bounds of its scale
    high: float
    band: str  # a path around each column's lowest and highest reading
    marks: str  # a path of dots at the edge, where readings are off the scale
    off_scale: list[float]  # the furthest such reading on each side


def plot(trace: Trace, usual: tuple[float, float], span: float, columns: int) -> Plot:
    """Draw a recording of `span` seconds in at most `columns`, each from its lowest to highest."""
    low, high = trace.scale(usual)
    step = -(-len(trace.lows) // columns)
    firsts = np.arange(0, len(trace.lows), step)
    lows, highs = np.fmin.reduceat(trace.lows, firsts), np.fmax.reduceat(trace.highs, firsts)
    filled = np.flatnonzero(~np.isnan(lows))
    lows, highs = lows[filled].astype(float), highs[filled].astype(float)
    centres = (filled + 0.5) * step * trace.width / (span or trace.width)
    xs = np.rint(WIDTH * centres.clip(max=1)).astype(np.int64)
    levels = np.array([lows, highs])
    shares = (levels - low) / (high - low) if high > low else 0.5 + np.sign(levels - low)
    bottoms, tops = np.rint(HEIGHT * (1 - shares.clip(0, 1))).astype(np.int64)

    steps = np.diff(filled)
    usual_step = np.median(steps) if len(steps) else 1
    breaks = np.flatnonzero(steps > GAP * usual_step) + 1
    band = "".join(
        _polygon(np.append(xs[run], xs[run[::-1]]), np.append(tops[run], bottoms[run[::-1]]))
        for run in np.split(np.arange(len(xs)), breaks)
    )
    sides = (lows < low, HEIGHT, lows.min()), (highs > high, 0, highs.max())
    marks = "".join(f"M{x} {y}h0" for beyond, y, _ in sides for x in xs[beyond].tolist())
    off_scale = [float(furthest) for beyond, _, furthest in sides if beyond.any()]
    return Plot(low, high, band, marks, off_scale)


def ticks(start: datetime | float, end: datetime | float) -> list[tuple[float, str]]:
    """Round times on the axis, each as its share of the way along and its label."""
    if start == end:
        return []
    if isinstance(start, datetime) and isinstance(end, datetime):
        locator = AutoDateLocator(start.tzinfo, minticks=3, maxticks=TICKS + 2)
        places = list(locator.tick_values(start, end))
        labels = ConciseDateFormatter(locator, start.tzinfo, TICK_FORMATS).format_ticks(places)
        start, end = date2num([start, end])
    else:
        assert not isinstance(start, datetime)
        assert not isinstance(end, datetime)
        places = list(MaxNLocator(TICKS, steps=[1, 2, 5]).tick_values(start, end))
        labels = [f"{place:z.13g}" for place in places]
    shares = (np.array(places) - start) / (np.array(end) - start)
    return [(share, text) for share, text in zip(shares, labels, strict=True) if 0 <= share <= 1]


def _polygon(xs: Indices, ys: Indices) -> str:
    """In relative steps, which have fewer digits."""
    steps = np.diff([xs, ys]).T.ravel().tolist()
    return f"M{xs[0]} {ys[0]}l{' '.join(map(str, steps))}z".replace(" -", "-")
