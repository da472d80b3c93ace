"""Derives features from each channel's own past."""

from typing import NamedTuple

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import MAX_OPTIONAL, NONE, FeatureRegistry
from iobt_edge.features.temporal.ladder import offers_for, spans_for
from iobt_edge.features.transform import FeatureTransform
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.temporal import PAST, advance_pasts
from iobt_edge.settings import EngineSettings

SHARED = 512  # features that the channels share equally; latecomers get what is left beyond them
MIN_EACH = 2


class Layout(NamedTuple):
    """Where the features are, as of one revision of the registry."""

    revision: int
    channels: Indices  # the columns whose pasts are kept
    columns: Indices
    features: Indices  # as `advance_pasts` takes them


class TemporalTransform(FeatureTransform):
    """Its features cannot be worked out afterwards, so every frame's are kept in history."""

    def __init__(
        self, settings: EngineSettings, registry: FeatureRegistry, history: History
    ) -> None:
        super().__init__(settings, registry, history)
        self._spans = spans_for(settings.period)
        offers = offers_for(settings.period, lags=any(settings.numeric_tasks()))
        self._offers = {offer.name: offer for offer in offers}
        new = np.zeros((), PAST)
        new["time"] = np.nan
        self._pasts, self._offered = registry.by_column(new), registry.by_column(False)
        self._layout = Layout(-1, *np.empty((3, 0), np.int64))

    def optional_features(self) -> dict[str, dict[str, str]]:
        """A channel gets its share, or else the features that it had before a restart."""
        registry, offered = self.registry, self._offered.array
        channels = [
            (sensor, entry, channel, column)
            for sensor, entry in registry.entries.items()
            for channel, column in entry.channels.items()
        ]
        share = max(SHARED // max(len(channels), 1), MIN_EACH)
        room = MAX_OPTIONAL - np.count_nonzero(registry.optional)
        features: dict[str, dict[str, str]] = {}
        for sensor, entry, channel, column in channels:
            if not offered[column]:
                offered[column] = True
                names = [f"{channel}.{name}" for name in self._offers]
                names = [name for name in names if name not in entry.channels]
                names = ([name for name in names if name in entry.columns] or names[:share])[:room]
                features.setdefault(sensor, {}).update(dict.fromkeys(names, channel))
                room -= len(names)
        return features

    def update(self, frames: Frames) -> None:
        layout = self._current_layout()
        if len(layout.columns):
            pasts = self._pasts.array[layout.channels]
            self.history.write(frames.seqs, layout.columns, self._advance(pasts, frames))
            self._pasts.array[layout.channels] = pasts

    def restart(self, sensor: int) -> None:
        self._pasts.reset(self.registry.columns_of(sensor))

    def compute(self, frames: Frames, columns: Indices) -> None:
        if frames.seqs[-1] < self.history.next_seq:
            frames.values[:, columns] = self.history.read(frames.seqs, columns)
        else:  # the open frame, which must leave no trace
            layout = self._current_layout()
            features = self._advance(self._pasts.array[layout.channels], frames)
            frames.values[:, columns] = features[:, layout.columns.searchsorted(columns)]

    def _advance(self, pasts: np.ndarray, frames: Frames) -> Readings:
        layout, spans = self._layout, self._spans
        values = frames.values.take(layout.channels, axis=1)
        out = np.empty((len(frames), len(layout.columns)), np.float32)
        readings = frames.times, values, np.zeros(values.shape, np.int64)
        advance_pasts(pasts, *readings, spans, np.empty_like(spans), layout.features, out)
        return out

    def _current_layout(self) -> Layout:
        registry = self.registry
        if self._layout.revision != registry.revision:
            columns = np.flatnonzero(registry.optional & (registry.parents != NONE))
            channels, places = np.unique(registry.parents[columns], return_inverse=True)
            offers = [self._offers[registry.features[c].rpartition(".")[2]] for c in columns]
            rows = [(at, o.statistic, o.place) for at, o in zip(places, offers, strict=True)]
            features = np.array(rows, np.int64).reshape(-1, 3)
            self._layout = Layout(registry.revision, channels, columns, features)
        return self._layout
