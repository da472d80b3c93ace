"""Settles which numbers are missing readings, and blanks them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from iobt_edge.formats.recording import error_codes
from iobt_edge.formats.recording.cells import is_number
from iobt_edge.formats.recording.options import ReadOptions
from iobt_edge.formats.recording.parsing import MISSING, BadCell, Chunk
from iobt_edge.formats.recording.timeline import Series

_THERMOMETER = re.compile(r"temp|ds18|°c", re.IGNORECASE)


def missing_numbers(
    series: dict[int, Series], chunks: Iterable[Chunk], sample: Chunk, options: ReadOptions
) -> Counter[tuple[int, float]]:
    """The error codes and the user's own, counted by column and number."""
    given = {
        (column, float(value.replace(",", ".")))
        for column, each in series.items()
        for value in filter(is_number, each.values_in(options.missing))
    }
    counts = error_codes.count_values(chunks, [*error_codes.CODES, *{n for _, n in given}])
    judged = {c for c, each in series.items() if not each.is_named(options.keep)}
    thermometers = {c for c, each in series.items() if _THERMOMETER.search(each.heading)}
    missing = given & counts.keys()
    for column, code, is_certain, (low, high) in error_codes.find_codes(
        Counter({key: n for key, n in counts.items() if key[0] in judged}),
        sample.values,
        thermometers,
    ):
        if not is_certain and (column, code) not in given:
            name = series[column].heading
            setting = f"{name}={code:.10g}"
            problem = (
                f"{code:.10g} occurs {counts[column, code]:,} times beside readings from {low:g} "
                f"to {high:g}, and may be an error code; give --missing {setting!r} if "
                f"it is, or --keep {name!r} if it is not"
            )
            raise BadCell(problem, 0, series[column])
        missing.add((column, code))
    return Counter({key: count for key, count in counts.items() if key in missing})


def blank(chunk: Chunk, numbers: Collection[tuple[int, float]]) -> None:
    """Mark each column's number as missing. In the last column, that takes the label away too."""
    for column, number in numbers:
        rows = np.flatnonzero(chunk.values[:, column] == number)
        chunk.values[rows, column], chunk.codes[rows, column] = np.nan, MISSING
        for row in rows.tolist() if column == chunk.values.shape[1] - 1 else ():
            chunk.labels[row] = None
