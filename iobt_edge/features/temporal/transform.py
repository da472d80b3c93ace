"""Derives features from each channel's own past."""

from collections.abc import Callable, Mapping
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
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.temporal import BY_SPAN, PAST, advance_pasts, new_decays
from iobt_edge.settings import EngineSettings


class Layout(NamedTuple):
    """Where the features are, as of one revision of the registry."""

    channels: Indices  # the columns whose pasts are kept
    columns: Indices
    advance: Callable[[NDArray[Any], Reals, NDArray[Any], Readings], None]  # see `advance_pasts`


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
        offers = offers_for(settings.period, lags=any(settings.numeric_tasks()))
        self._offers = {offer.name: offer for offer in offers}
        self.shortlist = Shortlist(registry, list(self._offers))
        self.open_frame = OpenFrame(registry)
        self.skips_frames = False  # whether gaps between frames stand for frames of held readings
        self._last_time = np.nan  # of a frame, if so
        self._channels, self._pasts = np.empty(0, np.int64), np.empty(0, PAST)  # as last laid out
        self._layout = registry.cached(self._lay_out)
        registry.on_release(self._release)

    def update(self, frames: Frames) -> None:
        if not len(frames.seqs):
            return
        layout, open_frame = self._layout.value, self.open_frame
        if self.skips_frames:
            self._advance_over_gaps(frames)
        else:
            layout.advance(self._pasts, frames.times, open_frame.closed_pulses, frames.values)
        open_frame.closed_pulses = NO_PULSES
        self.history.write(frames, layout.columns)

    def restart(self, sensor: int) -> None:
        self._pasts[self.registry.owners[self._channels] == sensor] = _NO_PAST

    def compute(self, frames: Frames, columns: Indices) -> None:
        if frames.seqs.item(-1) < self.history.next_seq:
            self.history.read(frames, columns)
        else:  # the open frame, which must leave no trace
            advance, pulses = self._layout.value.advance, self.open_frame.pulses()
            advance(self._pasts.copy(), frames.times, pulses, frames.values)

    def saved_bytes(self) -> int:
        return self._pasts.nbytes

    def save(self, offset: float) -> dict[str, NDArray[Any]]:
        """A copy of each channel's past, by name, with `offset` added to each time."""
        channels = self._layout.value.channels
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
        channels = self._layout.value.channels
        names = np.array([self.registry.features[column] for column in channels], str)
        _, here, there = np.intersect1d(names, saved["pasts/channels"], return_indices=True)
        self._pasts[here] = pasts[there]

    def _advance_over_gaps(self, frames: Frames) -> None:
        """As if each value of a frame had been held in every period until the next frame."""
        advance, period, pasts = self._layout.value.advance, self.settings.period, self._pasts
        skipped = np.rint(np.diff(frames.times, prepend=self._last_time) / period) - 1
        for start, end in pairwise(sorted({0, *np.flatnonzero(skipped > 0), len(frames)})):
            if skipped[start] > 0:
                had_value = pasts["time"] == self._last_time
                repeat_last(pasts, had_value, int(skipped[start]), period, self._spans)
            advance(pasts, frames.times[start:end], NO_PULSES, frames.values[start:end])
            self._last_time = frames.times[end - 1]

    def _lay_out(self) -> Layout:
        """This also rearranges the pasts, for the channels that now have features."""
        registry, columns = self.registry, self.registry.from_past()
        channels, places = np.unique(registry.parents[columns], return_inverse=True)
        _, new, old = np.intersect1d(channels, self._channels, True, return_indices=True)
        kept, self._pasts = self._pasts[old], np.full(len(channels), _NO_PAST)
        self._pasts[new], self._channels = kept, channels
        names = (registry.features[column].rpartition(".")[2] for column in columns.tolist())
        offers = np.array([self._offers[name][1:] for name in names], np.int64).reshape(-1, 2)
        features, spans = np.column_stack([columns, places, offers]), self._spans
        frames = self._pasts, np.empty(0), NO_PULSES, np.empty((0, 0), np.float32)
        advance = bind(advance_pasts, channels, features, spans, new_decays(spans), rest=frames)
        return Layout(channels, columns, advance)

    def _release(self, released: Released) -> None:
        self._pasts[np.isin(self._channels, released.columns)] = _NO_PAST


def _shifted(pasts: NDArray[Any], offset: float) -> NDArray[Any]:
    pasts = pasts.copy()
    pasts["time"] += offset
    pasts["changed_at"] += offset
    return pasts
