"""Derives features from each channel's own past."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.features.temporal.ladder import offers_for, spans_for
from iobt_edge.features.temporal.pulses import Pulses
from iobt_edge.features.temporal.shortlist import Shortlist
from iobt_edge.features.temporal.skipping import repeat_last
from iobt_edge.features.transform import FeatureTransform
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.temporal import BY_SPAN, PAST, advance_pasts
from iobt_edge.settings import EngineSettings


class Layout(NamedTuple):
    """Where the features are, as of one revision of the registry."""

    revision: int
    channels: Indices  # the columns whose pasts are kept
    columns: Indices
    features: Indices  # as `advance_pasts` takes them


class TemporalTransform(FeatureTransform):
    """Its features cannot be worked out afterwards, so every frame's are kept in history.

    They depend on how many channels the site has, so its `shortlist` adds them, not `features_of`.
    """

    def __init__(
        self, settings: EngineSettings, registry: FeatureRegistry, history: History
    ) -> None:
        super().__init__(settings, registry, history)
        self._spans = spans_for(settings.period)
        offers = offers_for(settings.period, lags=any(settings.numeric_tasks()))
        self._offers = {offer.name: offer for offer in offers}
        self.shortlist = Shortlist(registry, list(self._offers))
        self.pulses, self._closed_pulses = Pulses(), Pulses()  # the first are of the open frame
        self.skips_frames = False  # whether gaps between frames stand for frames of held readings
        self._last_time = np.nan  # of a frame, if so
        new = np.zeros((), PAST)
        new["time"] = np.nan
        self._pasts = registry.by_column(new)
        self._layout = Layout(-1, *np.empty((3, 0), np.int64))
        registry.on_release(self._release)

    def close_frame(self) -> None:
        self.pulses, self._closed_pulses = Pulses(), self.pulses

    def update(self, frames: Frames) -> None:
        if not len(frames):
            return
        layout, pulses, self._closed_pulses = self._current_layout(), self._closed_pulses, Pulses()
        if len(layout.columns):
            pasts = self._pasts.array[layout.channels]
            if self.skips_frames:
                features = self._advance_over_gaps(pasts, frames)
            else:
                features = self._advance(pasts, frames, pulses)
            self.history.write(frames.seqs, layout.columns, features)
            self._pasts.array[layout.channels] = pasts

    def restart(self, sensor: int) -> None:
        self._pasts.reset(self.registry.columns_of(sensor))

    def compute(self, frames: Frames, columns: Indices) -> None:
        if frames.seqs[-1] < self.history.next_seq:
            frames.values[:, columns] = self.history.read(frames.seqs, columns)
        else:  # the open frame, which must leave no trace
            layout = self._current_layout()
            features = self._advance(self._pasts.array[layout.channels], frames, self.pulses)
            frames.values[:, columns] = features[:, layout.columns.searchsorted(columns)]

    def saved_bytes(self) -> int:
        return len(self._layout.channels) * PAST.itemsize

    def save(self, offset: float) -> dict[str, NDArray[Any]]:
        """A copy of each channel's past, by name, with `offset` added to each time."""
        channels = self._current_layout().channels
        return {
            "pasts/channels": np.array([self.registry.features[c] for c in channels], str),
            "pasts/statistics": _shifted(self._pasts.array[channels], offset),
            "pasts/spans": self._spans,
            "pasts/period": np.array(self.settings.period),
        }

    def load(self, saved: Mapping[str, NDArray[Any]], offset: float) -> None:
        """Go on from what was saved. After a change of period, lags and new spans start afresh."""
        if (old := saved.get("pasts/statistics")) is None or old.dtype.names != PAST.names:
            return
        pasts = _shifted(old, offset)
        _, here, there = np.intersect1d(self._spans, saved["pasts/spans"], return_indices=True)
        for statistic in BY_SPAN:
            pasts[statistic] = 0
            pasts[statistic][:, here] = old[statistic][:, there]
        if saved["pasts/period"] != self.settings.period:
            pasts["readings"] = old["readings"][:, :1]
        channels = self._current_layout().channels
        names = np.array([self.registry.features[column] for column in channels], str)
        _, here, there = np.intersect1d(names, saved["pasts/channels"], return_indices=True)
        self._pasts.array[channels[here]] = pasts[there]

    def _advance(self, pasts: NDArray[Any], frames: Frames, pulses: Pulses) -> Readings:
        """Only a live engine has `pulses`, so with any there is just one frame."""
        layout, spans = self._layout, self._spans
        values = frames.values.take(layout.channels, axis=1)
        before = np.where(np.isnan(pasts["time"]), np.nan, pasts["readings"][:, 0])
        unseen = np.zeros(values.shape, np.int64)
        unseen[0] = pulses.unseen(layout.channels, before, values[0])
        out = np.empty((len(frames), len(layout.columns)), np.float32)
        readings = frames.times, values, unseen
        advance_pasts(pasts, *readings, spans, np.empty_like(spans), layout.features, out)
        return out

    def _advance_over_gaps(self, pasts: NDArray[Any], frames: Frames) -> Readings:
        """As if each value of a frame had been held in every period until the next frame."""
        period, parts = self.settings.period, []
        skipped = np.rint(np.diff(frames.times, prepend=self._last_time) / period) - 1
        for start, end in pairwise(sorted({0, *np.flatnonzero(skipped > 0), len(frames)})):
            if skipped[start] > 0:
                had_value = pasts["time"] == self._last_time
                repeat_last(pasts, had_value, int(skipped[start]), period, self._spans)
            parts.append(self._advance(pasts, frames[start:end], Pulses()))
            self._last_time = frames.times[end - 1]
        return np.concatenate(parts)

    def _current_layout(self) -> Layout:
        registry = self.registry
        if self._layout.revision != registry.revision:
            columns = registry.from_past()
            channels, places = np.unique(registry.parents[columns], return_inverse=True)
            offers = [self._offers[registry.features[c].rpartition(".")[2]] for c in columns]
            rows = [(at, o.statistic, o.place) for at, o in zip(places, offers, strict=True)]
            self._pasts.reset(np.setdiff1d(self._layout.channels, channels))  # they would go stale
            features = np.array(rows, np.int64).reshape(-1, 3)
            self._layout = Layout(registry.revision, channels, columns, features)
        return self._layout

    def _release(self, released: Released) -> None:
        self.pulses.forget(released.columns)


def _shifted(pasts: NDArray[Any], offset: float) -> NDArray[Any]:
    pasts = pasts.copy()
    pasts["time"] += offset
    pasts["changed_at"] += offset
    return pasts
