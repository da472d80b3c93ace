"""Checks on each reading, against its range and its own channel's past."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.screen import FLAW, GAUGE, screen
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.frames import Frames
from iobt_edge.settings import Range


@dataclass(frozen=True, slots=True)
class Screened:
    taught: Frames  # NaN where a reading was masked
    shown: Frames  # with the last good reading in its place
    flaws: NDArray[Any]  # by frame and sensor


class Screen:
    def __init__(self, catalogue: Catalogue, ranges: Mapping[str, Range]) -> None:
        self._catalogue = catalogue
        self._ranges = [
            (re.compile(".*".join(map(re.escape, pattern.split("*")))), bounds)
            for pattern, bounds in ranges.items()
        ]
        self._gauges = np.zeros(0, GAUGE)

    def apply(self, frames: Frames, fresh: Mask, owners: Indices) -> Screened:
        """Overwrites the values of `frames`."""
        self._add_gauges()
        sensors = len(self._catalogue.sensors)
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
        return Screened(frames, Frames(frames.seqs, frames.editions, frames.times, shown), flaws)

    def within_range(self, values: Readings) -> Readings:
        """Readings that have not been through a frame yet, with NaN for those out of range."""
        self._add_gauges()
        sound = (self._gauges["floor"] <= values) & (values <= self._gauges["ceiling"])
        return np.where(sound, values, np.float32(np.nan))

    def range_of(self, feature: str) -> Range:
        matches = (bounds for pattern, bounds in self._ranges if pattern.fullmatch(feature))
        return next(matches, (-np.inf, np.inf))

    def _add_gauges(self) -> None:
        if features := self._catalogue.features[len(self._gauges) :]:
            new = np.zeros(len(features), GAUGE)
            new["floor"], new["ceiling"] = np.array([self.range_of(name) for name in features]).T
            new["last"] = new["passed"] = np.nan
            new["lowest"], new["highest"] = np.inf, -np.inf
            self._gauges = np.concatenate([self._gauges, new])
