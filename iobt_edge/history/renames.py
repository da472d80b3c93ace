"""History is never rewritten. A sensor or a class that was renamed gets its new name when read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iobt_edge.history.outputs import is_output
from iobt_edge.kernels import Readings


class Rename(NamedTuple):
    """It applies to all that was recorded up to its time."""

    time: float
    old: str  # a sensor, or the column of a class
    new: str | None  # None: it was forgotten

    def of(self, column: str | None) -> str | None:
        if column == self.old:
            return self.new
        if column and not is_output(self.old) and column.startswith(f"{self.old}."):
            return self.new and self.new + column.removeprefix(self.old)
        return column


def renamed_columns(
    names: Sequence[str], values: Readings, renames: Sequence[Rename], recorded: float
) -> tuple[Sequence[str], Readings]:
    """The last axis of `values` is by name. Columns that now have the same name become one."""
    current: Sequence[str | None] = names
    for rename in renames:
        if rename.time >= recorded:
            current = [*map(rename.of, current)]
    if current == names:
        return names, values
    merged: dict[str, Readings] = {}
    for name, column in zip(current, np.moveaxis(values, -1, 0), strict=True):
        if name in merged:  # two classes add up, and of two sensors the later has the last word
            later = np.where(np.isnan(column), merged[name], column)
            merged[name] = np.nansum([merged[name], column], axis=0) if is_output(name) else later
        elif name:
            merged[name] = column
    stacked = np.array([*merged.values()], np.float32).reshape(len(merged), *values.shape[:-1])
    return [*merged], np.moveaxis(stacked, 0, -1)
