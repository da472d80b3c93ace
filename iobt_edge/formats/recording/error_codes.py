"""Finds the numbers that a logger wrote in place of a reading."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.formats.recording.parsing import Chunk
from iobt_edge.protocol import ERROR_CODES

DISCONNECTED, POWER_ON = -127, 85  # what a DS18B20 thermometer reads then
SURE_CODES = (
    *ERROR_CODES,
    -200,
    -99,
    -99.9,
    -99.99,
    655.35,
    327.67,
    -327.68,
    -999.99,
    -9999.99,
    -(2**31),
    2**31 - 1,
    2**32 - 1,
)
CODES = (*SURE_CODES, 999, POWER_ON)  # the last two are ordinary readings of many sensors
USUAL_RANGE = (1, 99)  # percentiles of a column's other readings
NEAR = 0.2  # of a code's size. Where other readings come this close as often, it is one of them
MIN_REPEATS = 3  # of a code that is not far out, before it is in doubt
MIN_LEVELS = 3  # of the other readings. With fewer, the code could be a switch's other level


class Finding(NamedTuple):
    column: int
    code: float
    is_certain: bool
    usual: tuple[float, float]


def count_values(chunks: Iterable[Chunk], wanted: Sequence[float]) -> Counter[tuple[int, float]]:
    """How often each of the wanted numbers occurs, by column and number."""
    counts, ordered = Counter[tuple[int, float]](), np.sort(wanted)
    for chunk in chunks:
        low, high = np.fmin.reduce(chunk.values), np.fmax.reduce(chunk.values)
        in_range = np.flatnonzero(ordered.searchsorted(low) < ordered.searchsorted(high, "right"))
        rows, places = np.nonzero(np.isin(chunk.values[:, in_range], ordered))
        columns = in_range[places]
        counts.update(zip(columns.tolist(), chunk.values[rows, columns].tolist(), strict=True))
    return counts


def find_codes(
    counts: Counter[tuple[int, float]], sample: NDArray[np.float64], thermometers: Container[int]
) -> Iterator[Finding]:
    """Judge each well-known code by a sample of the rest of its column.

    A code is far out if it is further from the usual range than that is wide, or is negative where
    the column never is.
    """
    for (column, code), count in counts.items():
        was_disconnected = (column, DISCONNECTED) in counts
        is_thermometer = was_disconnected or column in thermometers
        if code not in CODES or (code == POWER_ON and not is_thermometer):
            continue
        values = sample[:, column]
        rest = values[~np.isnan(values) & ~np.isin(values, (*SURE_CODES, code))]
        if not len(rest):
            if code in ERROR_CODES:
                yield Finding(column, code, True, (code, code))
            continue
        low, high = np.percentile(rest, USUAL_RANGE, method="nearest").tolist()
        gap, near = max(low - code, code - high), np.abs(rest - code) <= NEAR * abs(code)
        if gap <= 0 or near.sum() >= max(np.count_nonzero(values == code), 1):
            continue
        is_far = gap > high - low or code < 0 <= low
        is_sure = code in SURE_CODES or (code == POWER_ON and was_disconnected)
        is_certain = is_far and is_sure and (code < 0 or len(np.unique(rest)) >= MIN_LEVELS)
        if is_certain or (count >= MIN_REPEATS and (is_far or is_sure)):
            yield Finding(column, code, is_certain, (low, high))
