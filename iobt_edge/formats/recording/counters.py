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
EVEN = 0.75  # the share that must agree where the name may be a counter's or a reading's
PACE_TOLERANCE = 0.01  # within which a clock keeps pace with the time

_CLOCK_WORDS = re.compile(r"time|elapsed|epoch|millis|micros|(^|_)(ts|ticks?|date|utc)($|_)")
_COUNTER_WORDS = re.compile(
    r"(^|[_.])(id|index|seq|record|row|no|nr|num|number|counter|fcnt|frame|packet)$"
)
# Of those and of the other names for counters, these also name readings, as NO does nitric oxide.
_READING_WORDS = re.compile(r"(^|[_.])(no|line|sample)$|_index$")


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
    if len(steps) >= MIN_STEPS and _counts_and_wraps(values[known]):
        return ROW_COUNTER
    if not len(moves) or STEADY > (moves > 0).mean() > 1 - STEADY:
        return None
    if is_called_counter and (moves == moves.round()).all():
        is_even = np.unique(moves, return_counts=True)[1].max() >= EVEN * len(steps)
        if is_even or not _READING_WORDS.search(stem):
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


def _counts_and_wraps(values: NDArray[np.float64]) -> bool:
    """A packet's number of four bits or more starts again too often to count as rising."""
    size = values.max() + 1
    is_whole_bits = size >= 16 and values.min() == 0 and np.log2(size).is_integer()
    return bool(is_whole_bits and (np.diff(values) % size == 1).mean() >= STEADY)


def _keeps_pace(seconds: NDArray[np.float64], steps: NDArray[np.float64]) -> bool:
    """Step by step, or for a clock that was rounded, without ever drifting by a whole step."""
    smallest = np.abs(steps[steps != 0]).min()
    for size in SECONDS_IN.values():
        expected = seconds / size
        if np.isclose(steps, expected, PACE_TOLERANCE, 0).mean() >= STEADY:
            return True
        drift = np.ptp(np.cumsum(steps - expected))
        if drift < 1.5 * smallest and expected.sum() >= MIN_STEPS * smallest:
            return True
    return False
