"""Runs the feature transforms. A derived feature is computed only where it is needed."""

from collections.abc import Collection, Container, Sequence
from typing import TypeVar

import numpy as np

from iobt_edge.features.availability import MaskKind, Stretch
from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import NONE, FeatureRegistry, RegisteredSensor
from iobt_edge.features.temporal.clock import ClockFeatures, LocalTime
from iobt_edge.features.temporal.names import parent_among
from iobt_edge.features.temporal.transform import TemporalTransform
from iobt_edge.features.transform import FeatureTransform
from iobt_edge.features.waveform.transform import WaveformTransform
from iobt_edge.kernels import Indices
from iobt_edge.settings import EngineSettings

TRANSFORMS: list[type[FeatureTransform]] = [WaveformTransform, TemporalTransform]

_Transform = TypeVar("_Transform", bound=FeatureTransform)


class DerivedFeatures:
    def __init__(
        self,
        settings: EngineSettings,
        registry: FeatureRegistry,
        history: History,
        local_time: LocalTime | None = None,
    ) -> None:
        self._registry = registry
        self._transforms = [transform(settings, registry, history) for transform in TRANSFORMS]
        self._transform_of = registry.by_column(NONE)
        self._clock = ClockFeatures(local_time, registry, history) if local_time else None
        self._cached: tuple[int, Indices] = 0, np.empty(0, np.int64)  # as of a registry revision

    def transform(self, kind: type[_Transform]) -> _Transform:
        return next(transform for transform in self._transforms if isinstance(transform, kind))

    def add_channels(self, sensor: str, channels: Collection[str]) -> RegisteredSensor:
        """Register new channels with all the features that they bring, or refuse them all."""
        offers = [transform.features_of(sensor, channels) for transform in self._transforms]
        parents = {name: parent for offer in offers for name, parent in offer.items()}
        entry = self._registry.add(sensor, channels, parents)
        for place, offer in enumerate(offers):
            self._transform_of.array[[entry.columns[name] for name in offer]] = place
        return entry

    def adopt(self, features: Sequence[str], without: Container[str]) -> Indices:
        """The column of each stored feature, or NONE. Those from time are optional again."""
        places = {name: place for place, name in enumerate(features)}
        parents = [parent_among(name, places) for name in features]
        plain = ["" if parent else name for name, parent in zip(features, parents, strict=True)]
        columns = self._registry.adopt(plain, without)
        shortlist = self.transform(TemporalTransform).shortlist
        for place, parent in enumerate(parents):
            if parent and (column := int(columns[places[parent]])) != NONE:
                columns[place] = shortlist.adopt(features[place], column)
        return columns

    def update(self, frames: Frames, stretches: Sequence[Stretch]) -> None:
        for transform in self._transforms:
            start = stop = 0
            for count, _, mask_ops in stretches:
                for op in mask_ops:
                    if op.kind in (MaskKind.DISCARD, MaskKind.RENEW):
                        transform.update(frames[start:stop])
                        transform.restart(op.sensor)
                        start = stop
                stop += count
            transform.update(frames[start:] if start else frames)

    def mark_present(self, frames: Frames) -> None:
        """Write a value for each feature that could be computed, so that it is not missing."""
        if len(derived := self._columns()):
            frames.values[:, derived] = 0 * frames.values[:, self._registry.parents[derived]]
        if self._clock:
            self._clock.update(frames)

    def compute(self, frames: Frames, columns: Indices | None = None) -> None:
        """Compute, in place, the derived features among `columns`, or all of them."""
        if not len(wanted := self._columns()) or not len(frames):
            return
        registry, parents, values = self._registry, self._registry.parents, frames.values
        if columns is not None:
            wanted = columns[parents[columns] != NONE]
        wanted = wanted[wanted < values.shape[1]]
        for place, transform in enumerate(self._transforms):
            if len(its_columns := wanted[self._transform_of.array[wanted] == place]):
                transform.compute(frames, its_columns)
        if self._clock and (registry.owners[wanted] == registry.built_in).any():
            self._clock.compute(frames)
        parent_missing = np.isnan(values[:, parents[wanted]])
        values[:, wanted] = np.where(parent_missing, np.nan, values[:, wanted])

    def _columns(self) -> Indices:
        if self._cached[0] != (registry := self._registry).revision:
            self._cached = registry.revision, np.flatnonzero(registry.parents != NONE)
            temporal = self._transforms.index(self.transform(TemporalTransform))
            self._transform_of.array[registry.from_past()] = temporal
        return self._cached[1]
