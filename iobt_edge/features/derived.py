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
from iobt_edge.kernels.framing import mask_orphans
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
        self.clock = ClockFeatures(local_time, registry, history) if local_time else None
        self._by_transform = registry.cached(self._columns_by_transform)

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
        """Give the transforms the next frames. The eager ones write their features into them."""
        start = stop = 0
        for stretch in stretches:
            for op in stretch.mask_ops:
                if op.kind in (MaskKind.DISCARD, MaskKind.RENEW):
                    for transform in self._transforms:
                        transform.update(frames[start:stop])
                        transform.restart(op.sensor)
                    start = stop
            stop += stretch.frames
        for transform in self._transforms:
            transform.update(frames[start:] if start else frames)

    def complete(self, frames: Frames, columns: Indices) -> None:
        """Compute, in place, the features among `columns` that `update` did not write."""
        for transform, its_columns in self._by_transform.value:
            if not transform.is_eager:
                self._compute(transform, frames, np.intersect1d(its_columns, columns, True))

    def compute(self, frames: Frames) -> None:
        """Compute, in place, every derived feature of frames that are from history, or open."""
        if not len(frames.seqs):
            return
        for transform, columns in self._by_transform.value:
            if columns.item(-1) >= (width := frames.values.shape[1]):
                columns = columns[columns < width]
            self._compute(transform, frames, columns)
        if self.clock:
            self.clock.compute(frames)

    def _compute(self, transform: FeatureTransform, frames: Frames, columns: Indices) -> None:
        if len(columns):
            transform.compute(frames, columns)
            mask_orphans(frames.values, columns, self._registry.parents)

    def _columns_by_transform(self) -> list[tuple[FeatureTransform, Indices]]:
        """Of the transforms that have any."""
        registry, places = self._registry, self._transform_of.array
        places[registry.from_past()] = self._transforms.index(self.transform(TemporalTransform))
        places = np.where(registry.parents == NONE, NONE, places)
        found = (np.flatnonzero(places == place) for place in range(len(self._transforms)))
        return [pair for pair in zip(self._transforms, found, strict=True) if len(pair[1])]
