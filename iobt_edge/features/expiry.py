"""Finds the channels that have long been silent, and the sensors that were only passing."""

import math

import numpy as np

from iobt_edge.durations import DAY
from iobt_edge.features.block import FrameBlock, Step
from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.staleness import note_first_and_last

# All in seconds of listening, so that nothing expires because of our own outage.
CHECK_INTERVAL = 60.0
ESTABLISHED_AFTER = 600.0  # of reporting
ESTABLISHED_SILENCE = 30 * DAY  # for which an established channel is kept
NEWCOMER_SILENCE = 1.1 * DAY  # for any other, so that one that reports daily is kept
CROWDED_SILENCE, CROWDED = 600.0, 0.75  # for a newcomer, once the registry is this full


class Expiry:
    def __init__(self, period: float, registry: FeatureRegistry) -> None:
        self._period, self._registry = period, registry
        self._interval = math.ceil(CHECK_INTERVAL / period)  # frames
        self._heard = registry.by_column([np.nan, np.nan])  # when first and last
        self._earliest = -1, 0.0  # a revision of the registry, and a time before which none expires

    def step(self, block: FrameBlock) -> Step:
        """It notes when each channel was heard."""
        channels = self._registry.channels, self._heard.array
        return bind(note_first_and_last, block.listened, self._period, block.fresh, *channels)

    def adopt(self, columns: Indices, established: bool) -> None:
        """Start counting the silence of features that were in use before a restart."""
        now = self._registry.clock
        self._heard.array[columns] = now - ESTABLISHED_AFTER * established, now
        self._registry.dormant[columns] = False

    def established(self) -> Mask:
        first, last = self._heard.array.T
        return np.asarray(last - first >= ESTABLISHED_AFTER)

    def is_due(self, block: FrameBlock) -> bool:
        """Whether to look for expired columns after the last of these frames."""
        if block.listened.item(-1) % self._interval or block.outage[-1]:
            return False
        revision, earliest = self._earliest
        if revision != self._registry.revision or earliest <= self._registry.clock:
            self._earliest = self._registry.revision, (earliest := self._next_deadline())
        return earliest <= self._registry.clock

    def frames_until_any(self, listened: int) -> int:
        """How many frames can run as one block without passing over an expiry."""
        frames = int((self._next_deadline() - self._registry.clock) / self._period)
        return max(frames, self._interval - listened % self._interval)

    def expired(self, kept: Mask) -> Indices:
        """The columns to release, other than those `kept`. A derived one goes with its parent."""
        parents, silence = self._registry.parents, self._registry.clock - self._heard.array[:, 1]
        expired = (silence > self._allowed_silence()) & ~kept
        return np.flatnonzero(np.where(parents == NONE, expired, expired[parents]))

    def passing(self) -> Indices:
        """The sensors that are dormant, or were heard only briefly, longest silent first."""
        registry, channels = self._registry, self._registry.active_channels()
        last = np.nan_to_num(self._heard.array[:, 1], nan=np.inf)
        times = np.where(self.established(), np.inf, last)
        latest = np.array([-np.inf if name else np.inf for name in registry.sensors])
        latest[np.arange(len(latest)) == registry.built_in] = np.inf
        np.maximum.at(latest, registry.owners[channels], times[channels])
        return np.argsort(latest, kind="stable")[: np.count_nonzero(latest < registry.clock)]

    def any_newcomers(self) -> bool:
        return bool((self._registry.active_channels() & ~self.established()).any())

    def _next_deadline(self) -> float:
        """Readings that are still to come can only make it later."""
        now = self._registry.clock
        deadlines = np.fmin(self._heard.array[:, 1], now) + self._allowed_silence()
        active = self._registry.active_channels()
        return float(deadlines[active].min(initial=now + ESTABLISHED_SILENCE))

    def _allowed_silence(self) -> Reals:
        newcomers = CROWDED_SILENCE if self._registry.fullness() > CROWDED else NEWCOMER_SILENCE
        return np.where(self.established(), ESTABLISHED_SILENCE, newcomers)
