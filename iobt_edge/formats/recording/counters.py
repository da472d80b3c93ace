"""Recognises row counters and second clocks, from which a model would learn only a row's place."""

import re

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.layout import SECOND_CLOCK
from iobt_edge.formats.recording.options import SECONDS_IN

ROW_COUNTER = "a row counter"
MIN_STEPS = 20  # from which its values alone can show what a column is
STEADY = 0.95  # the share of steps that must agree. Counters restart, and rows get lost
PACE_TOLERANCE = 0.01  # within which a clock keeps pace with the time

_CLOCK_WORDS = re.compile(r"time|elapsed|epoch|millis|micros|(^|_)(ts|ticks?|date|utc)($|_)")
_COUNTER_WORDS = re.compile(r"(^|[_.])(id|index|seq|record|row|no|nr|num|number|counter|fcnt)$")


def kind_of_counter(
    name: str, times: NDArray[np.float64] | None, values: NDArray[np.float64]
) -> str | None:
    """What the column is, if not a sensor. A meter also rises, but at a pace of its own.

    A name of the form sensor.channel was chosen for a sensor, so its values alone do not count.
    """
    stem = names.stem(name)
    is_called_counter = stem in names.COUNTERS or bool(_COUNTER_WORDS.search(stem))
    is_called_clock = names.is_time(name) or bool(_CLOCK_WORDS.search(stem))
    if "." in stem and stem.rpartition(".")[2] not in names.COUNTERS | names.TIMES:
        return None
    known = ~np.isnan(values)
    steps = np.diff(values[known])
    moves = steps[steps != 0]
    if not len(moves) or STEADY > (moves > 0).mean() > 1 - STEADY:
        return None
    if is_called_counter and (moves == moves.round()).all():
        return ROW_COUNTER
    if is_called_clock and (steps > 0).mean() >= STEADY:
        return SECOND_CLOCK
    if len(steps) < MIN_STEPS:
        return None
    if max((steps == 1).mean(), (steps == -1).mean()) >= STEADY:
        return ROW_COUNTER
    if times is not None and _keeps_pace(np.diff(times[known]), steps):
        return SECOND_CLOCK
    return None


def _keeps_pace(seconds: NDArray[np.float64], steps: NDArray[np.float64]) -> bool:
    expected = (seconds / size for size in SECONDS_IN.values())
    close = (np.isclose(steps, each, PACE_TOLERANCE, 0) for each in expected)
    return any(each.mean() >= STEADY for each in close)
