"""Checks on each reading, against its range and its own channel's past."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trust.channel_checks import FLAW, GAUGE, screen
from iobt_edge.numeric import pad_columns
from iobt_edge.settings import Range


@dataclass(frozen=True, slots=True)
class Screened:
    taught: Frames  # NaN where a reading was masked
    shown: Frames  # with the last good reading in its place
    flaws: NDArray[Any]  # by frame and sensor


class ChannelChecks:
    def __init__(self, registry: FeatureRegistry, ranges: Mapping[str, Range]) -> None:
        self._registry = registry
        self._gauges, self._revision = np.zeros(0, GAUGE), 0
        self.set_ranges(ranges)

    def set_ranges(self, ranges: Mapping[str, Range]) -> None:
        self._ranges = [
            (re.compile(".*".join(map(re.escape, pattern.split("*")))), bounds)
            for pattern, bounds in ranges.items()
        ]
        self.apply_ranges()

    def apply_ranges(self) -> None:
        gauges = self.gauges()
        for column, feature in enumerate(self._registry.live_features()):
            if feature:
                gauges["floor"][column], gauges["ceiling"][column] = self.range_of(feature)

    def gauges(self) -> NDArray[Any]:
        self._add_gauges()
        return self._gauges

    def apply(self, frames: Frames, fresh: Mask, layout: DerivedFeatures) -> Screened:
        """Overwrites the values of `frames`."""
        self._add_gauges()
        sensors, owners = len(self._registry.sensors), layout.owners
        shown, flaws = np.empty_like(frames.values), np.zeros((len(frames), sensors), FLAW)
        marks = np.empty((4, sensors), np.bool_)
        screen(
            frames.seqs,
            frames.times,
            fresh,
            owners,
            self._gauges,
            marks,
            frames.values,
            shown,
            flaws,
        )
        return Screened(
            frames, Frames(frames.seqs, frames.reading_versions, frames.times, shown), flaws
        )

    def within_range(self, values: Readings) -> Readings:
        """Readings that have not been through a frame yet, with NaN for those out of range."""
        self._add_gauges()
        sound = (self._gauges["floor"] <= values) & (values <= self._gauges["ceiling"])
        return np.where(sound, values, np.float32(np.nan))

    def range_of(self, feature: str) -> Range:
        matches = (bounds for pattern, bounds in self._ranges if pattern.fullmatch(feature))
        return next(matches, (-np.inf, np.inf))

    def clear(self, columns: Indices) -> None:
        self.gauges()["floor"][columns] = np.nan

    def dismiss(self, columns: Indices) -> None:
        """Drop the evidence against these columns."""
        self.gauges()[["flaw", "run", "strays"]][columns] = 0

    def _add_gauges(self) -> None:
        """Start afresh on each column that is new, or has a new feature."""
        if self._revision == self._registry.revision:
            return
        self._revision, known = self._registry.revision, len(self._gauges)
        self._gauges = pad_columns(self._gauges, len(self._registry.features), 0)
        self._gauges["floor"][known:] = np.nan
        taken = [c for entry in self._registry.entries.values() for c in entry.columns.values()]
        if columns := [column for column in taken if np.isnan(self._gauges["floor"][column])]:
            new = np.zeros(len(columns), GAUGE)
            ranges = [self.range_of(self._registry.features[column]) for column in columns]
            new["floor"], new["ceiling"] = np.array(ranges).T
            new["last"] = new["passed"] = np.nan
            new["lowest"], new["highest"] = np.inf, -np.inf
            self._gauges[columns] = new
        self._gauges["exempt"] = self._registry.max_silence()[self._registry.owners()] > 0
