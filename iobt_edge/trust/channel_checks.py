"""Checks on each reading, against its configured range and its own channel's past."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Mask, Readings
from iobt_edge.kernels.trust.channel_checks import (
    CHANNEL_CHECK,
    CHANNEL_FAULT,
    STUCK,
    check_channels,
)
from iobt_edge.settings import Range
from iobt_edge.trust.detector import Diagnosis


@dataclass(frozen=True, slots=True)
class CheckedFrames:
    to_learn: Frames  # NaN where a reading failed its checks
    to_predict: Frames  # with the last good reading in its place
    faults: NDArray[Any]  # by frame and sensor


class ChannelChecks:
    def __init__(self, registry: FeatureRegistry, ranges: Mapping[str, Range]) -> None:
        new = np.zeros((), CHANNEL_CHECK)
        new["floor"] = new["last"] = new["passed"] = np.nan
        new["lowest"], new["highest"] = np.inf, -np.inf
        self._registry, self._table = registry, registry.by_column(new)
        self._revision = -1  # of the registry, when new columns last got their ranges
        self.set_ranges(ranges)

    @property
    def table(self) -> NDArray[Any]:
        """`CHANNEL_CHECK` by column."""
        table, registry = self._table.array, self._registry
        if self._revision != registry.revision:
            self._revision = registry.revision
            for column in np.flatnonzero(np.isnan(table["floor"])).tolist():
                if feature := registry.features[column]:
                    table["floor"][column], table["ceiling"][column] = self._range_of(feature)
            table["on_change"] = registry.max_silence[registry.owners] > 0
        return table

    def set_ranges(self, ranges: Mapping[str, Range]) -> None:
        self._ranges = [
            (re.compile(".*".join(map(re.escape, pattern.split("*")))), bounds)
            for pattern, bounds in ranges.items()
        ]
        self.reapply_ranges()

    def reapply_ranges(self) -> None:
        self._table.array["floor"], self._revision = np.nan, -1

    def apply(self, frames: Frames, fresh: Mask) -> CheckedFrames:
        """This overwrites the values of `frames`."""
        sensors, to_predict = len(self._registry.sensors), np.empty_like(frames.values)
        faults = np.zeros((len(frames), sensors), CHANNEL_FAULT)
        state = self._registry.owners, self.table, np.empty((4, sensors), np.bool_)
        check_channels(frames.seqs, frames.times, fresh, *state, frames.values, to_predict, faults)
        return CheckedFrames(frames, replace(frames, values=to_predict), faults)

    def within_range(self, values: Readings) -> Readings:
        """Readings that have not been in a frame yet, with NaN for those out of range."""
        inside = (self.table["floor"] <= values) & (values <= self.table["ceiling"])
        return np.where(inside, values, np.float32(np.nan))

    def reset(self, sensor: int) -> None:
        """Drop the evidence against a sensor."""
        self.table[["fault", "run", "violations"]][self._registry.columns_of(sensor)] = 0

    def forget(self, sensor: int) -> None:
        self._table.reset(self._registry.columns_of(sensor))
        self._revision = -1

    def diagnose(self, fault: Any) -> Diagnosis:
        """Describe a `CHANNEL_FAULT`."""
        feature, reading = self._registry.features[fault["column"]], fault["reading"]
        if fault["kind"] == STUCK:
            reason = (
                f"{feature} is stuck at {reading:.6g}; expected it to change "
                f"within about {max(fault['longest'] + 1, 2)} readings"
            )
        else:
            low, high = self._range_of(feature)
            reason = f"{feature} is out of range at {reading:.6g}; expected {low:g} to {high:g}"
        return Diagnosis(int(fault["column"]), reason)

    def _range_of(self, feature: str) -> Range:
        matches = (bounds for pattern, bounds in self._ranges if pattern.fullmatch(feature))
        return next(matches, (-np.inf, np.inf))
