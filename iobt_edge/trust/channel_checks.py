"""Checks on each reading, against its configured range and its own channel's past."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.block import FrameBlock, Step
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Readings
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.trust.channel_checks import (
    CHANNEL_CHECK,
    ERROR_CODE,
    OUT_OF_RANGE,
    STUCK,
    WILD,
    check_channels,
    mask_invalid,
)
from iobt_edge.protocol import ERROR_CODES, FaultKind, split_state
from iobt_edge.settings import Range
from iobt_edge.trust.detector import Diagnosis, Renaming

_ERROR_CODES = np.array(ERROR_CODES, np.float32)
_KINDS = {
    STUCK: FaultKind.STUCK,
    WILD: FaultKind.WILD,
    ERROR_CODE: FaultKind.ERROR_CODE,
    OUT_OF_RANGE: FaultKind.OUT_OF_RANGE,
}


class ChannelChecks:
    def __init__(self, registry: FeatureRegistry, ranges: Mapping[str, Range]) -> None:
        new = np.zeros((), CHANNEL_CHECK)
        new["floor"] = new["last"] = new["passed"] = np.nan
        new["lowest"], new["highest"] = np.inf, -np.inf
        self._registry, self._table = registry, registry.by_column(new)
        self._ranged = registry.cached(self._with_ranges)
        self.set_ranges(ranges)

    @property
    def table(self) -> NDArray[Any]:
        """`CHANNEL_CHECK` by column."""
        return self._ranged.value

    def set_ranges(self, ranges: Mapping[str, Range]) -> None:
        self._ranges = [
            (re.compile(".*".join(map(re.escape, pattern.split("*")))), bounds)
            for pattern, bounds in ranges.items()
        ]
        self.reapply_ranges()

    def reapply_ranges(self) -> None:
        self._table.array["floor"] = np.nan
        self._with_ranges()

    def step(self, block: FrameBlock) -> Step:
        frames = block.seqs, block.times, block.fresh, block.teaching
        columns = self._registry.channels, self._registry.owners, self.table
        scratch = np.empty((4, len(self._registry.sensors)), np.bool_)
        found = block.values, block.to_predict.values, block.faults
        return bind(check_channels, *frames, *columns, _ERROR_CODES, scratch, *found)

    def only_valid(self, values: Readings) -> Readings:
        """A row that has not been in a frame yet, with NaN for each reading that cannot be true."""
        mask_invalid(self.table, _ERROR_CODES, values[0])
        return values

    def accept(self, sensor: int) -> None:
        """A sensor's present readings are right, unless they are outside a given range."""
        table, columns = self.table, self._registry.columns_of(sensor)
        odd = columns[np.isin(table["fault"][columns], (WILD, ERROR_CODE))]
        table["lowest"][odd] = np.minimum(table["lowest"], table["last"])[odd]
        table["highest"][odd] = np.maximum(table["highest"], table["last"])[odd]
        table[["fault", "run", "violations"]][columns] = 0

    def forget(self, sensor: int) -> None:
        self._table.reset(self._registry.columns_of(sensor))
        self._with_ranges()

    def inherit(self, renaming: Renaming) -> None:
        """Each channel goes on with the longer of its two pasts."""
        table, old, new = self.table, renaming.old_columns, renaming.new_columns
        longer = table["readings"][old] > table["readings"][new]
        table[new[longer]] = table[old[longer]]
        self.reapply_ranges()

    def diagnose(self, fault: Any) -> Diagnosis:
        """Describe a `CHANNEL_FAULT`."""
        column, reading, kind = (
            int(fault["column"]),
            f"{fault['reading']:.6g}",
            _KINDS[fault["kind"]],
        )
        feature = self._registry.features[column]
        low, high = self._range_of(feature)
        reasons = {
            FaultKind.STUCK: f"is stuck at {reading}; expected it to change within about "
            f"{max(fault['longest'] + 1, 2)} readings",
            FaultKind.WILD: f"reads {reading}, which is wild; expected about "
            f"{fault['lowest']:.4g} to {fault['highest']:.4g}",
            FaultKind.ERROR_CODE: f"reads {reading}, which loggers send as an error code",
            FaultKind.OUT_OF_RANGE: f"is out of range at {reading}; expected {low:g} to {high:g}",
        }
        onset = int(fault["onset"]), float(fault["onset_time"])
        return Diagnosis(column, kind, f"{feature} {reasons[kind]}", *onset)

    def _with_ranges(self) -> NDArray[Any]:
        """The table, once each channel that is new in it has its range."""
        table, registry = self._table.array, self._registry
        for column in registry.channels[np.isnan(table["floor"][registry.channels])].tolist():
            table["floor"][column], table["ceiling"][column] = self._range_of(
                registry.features[column]
            )
        table["on_change"] = registry.on_change[registry.owners]
        return table

    def _range_of(self, feature: str) -> Range:
        matches = (bounds for pattern, bounds in self._ranges if pattern.fullmatch(feature))
        return (0, 1) if split_state(feature) else next(matches, (-np.inf, np.inf))
