"""Derives features from each channel's own past."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.features.open_frame import NO_PULSES, OpenFrame
from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.features.temporal.ladder import offers_for, spans_for
from iobt_edge.features.temporal.shortlist import Shortlist
from iobt_edge.features.temporal.skipping import repeat_last
from iobt_edge.features.transform import FeatureTransform
from iobt_edge.kernels import Indices
from iobt_edge.kernels.temporal import BY_SPAN, PAST, advance_pasts
from iobt_edge.settings import EngineSettings


class Layout(NamedTuple):
    """Where the features are, as of one revision of the registry."""

    revision: int
    channels: Indices  # the columns whose pasts are kept
    columns: Indices
    features: Indices  # as `advance_pasts` takes them


_NO_PAST = np.zeros((), PAST)
_NO_PAST["time"] = np.nan


class TemporalTransform(FeatureTransform):
    """Its features cannot be worked out afterwards, so every frame's are kept in history.

    They depend on how many channels the site has, so its `shortlist` adds them, not `features_of`.
    """

    is_eager = True

    def __init__(
        self, settings: EngineSettings, registry: FeatureRegistry, history: History
    ) -> None:
        super().__init__(settings, registry, history)
        self._spans = spans_for(settings.period)
        self._decays = np.empty_like(self._spans)
        offers = offers_for(settings.period, lags=any(settings.numeric_tasks()))
        self._offers = {offer.name: offer for offer in offers}
        self.shortlist = Shortlist(registry, list(self._offers))
        self.open_frame, self._pulses = OpenFrame(registry), NO_PULSES  # those of the last closed
        self.skips_frames = False  # whether gaps between frames stand for frames of held readings
        self._last_time = np.nan  # of a frame, if so
        self._pasts = np.empty(0, PAST)  # of the layout's channels
        self._layout = Layout(-1, *np.empty((3, 0), np.int64))
        registry.on_release(self._release)

    def close_frame(self) -> None:
        self._pulses = self.open_frame.pulses()

    def update(self, frames: Frames) -> None:
        if not len(frames):
            return
        layout, pulses, self._pulses = self._current_layout(), self._pulses, NO_PULSES
        if self.skips_frames:
            self._advance_over_gaps(frames)
        else:
            self._advance(self._pasts, frames, pulses)
        self.history.write(frames, layout.columns)

    def restart(self, sensor: int) -> None:
        self._pasts[self.registry.owners[self._layout.channels] == sensor] = _NO_PAST

    def compute(self, frames: Frames, columns: Indices) -> None:
        if frames.seqs[-1] < self.history.next_seq:
            self.history.read(frames, columns)
        else:  # the open frame, which must leave no trace
            self._current_layout()
            self._advance(self._pasts.copy(), frames, self.open_frame.pulses())

    def saved_bytes(self) -> int:
        return len(self._layout.channels) * PAST.itemsize

    def save(self, offset: float) -> dict[str, NDArray[Any]]:
        """A copy of each channel's past, by name, with `offset` added to each time."""
        channels = self._current_layout().channels
        return {
            "pasts/channels": np.array([self.registry.features[c] for c in channels], str),
            "pasts/statistics": _shifted(self._pasts, offset),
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
        self._pasts[here] = pasts[there]

    def _advance(self, pasts: NDArray[Any], frames: Frames, pulses: NDArray[Any]) -> None:
        _, channels, _, features = self._layout
        spans = self._spans, self._decays
        advance_pasts(pasts, channels, features, *spans, frames.times, pulses, frames.values)

    def _advance_over_gaps(self, frames: Frames) -> None:
        """As if each value of a frame had been held in every period until the next frame."""
        period, pasts = self.settings.period, self._pasts
        skipped = np.rint(np.diff(frames.times, prepend=self._last_time) / period) - 1
        for start, end in pairwise(sorted({0, *np.flatnonzero(skipped > 0), len(frames)})):
            if skipped[start] > 0:
                had_value = pasts["time"] == self._last_time
                repeat_last(pasts, had_value, int(skipped[start]), period, self._spans)
            self._advance(pasts, frames[start:end], NO_PULSES)
            self._last_time = frames.times[end - 1]

    def _current_layout(self) -> Layout:
        registry = self.registry
        if self._layout.revision != registry.revision:
            columns = registry.from_past()
            channels, places = np.unique(registry.parents[columns], return_inverse=True)
            names = (registry.features[column].rpartition(".")[2] for column in columns.tolist())
            offers = np.array([self._offers[name][1:] for name in names], np.int64).reshape(-1, 2)
            _, new, old = np.intersect1d(channels, self._layout.channels, return_indices=True)
            kept, self._pasts = self._pasts[old], np.full(len(channels), _NO_PAST)
            self._pasts[new] = kept
            features = np.column_stack([columns, places, offers])
            self._layout = Layout(registry.revision, channels, columns, features)
        return self._layout

    def _release(self, released: Released) -> None:
        self._pasts[np.isin(self._layout.channels, released.columns)] = _NO_PAST


def _shifted(pasts: NDArray[Any], offset: float) -> NDArray[Any]:
    pasts = pasts.copy()
    pasts["time"] += offset
    pasts["changed_at"] += offset
    return pasts
