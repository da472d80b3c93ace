"""Decides which channels have which features from their past.

A feature costs memory in every frame, so a site has a fixed number, which its channels share
equally. If that would leave each too few, only the channels on a shortlist have any. A channel is
on it for as long as it has a feature, so the registry holds all the state. The words of a text
state divide one share between them.
"""

from collections.abc import Sequence

import numpy as np

from iobt_edge.features.registry import MAX_OPTIONAL, NONE, FeatureRegistry
from iobt_edge.features.states import StateChannels
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.protocol import split_feature

SHARED = 512  # features that the channels share equally; latecomers get what is left beyond them
MIN_EACH = 2
PROMOTED = 1 / 4  # of the shortlist's places, for the best channels by each kind of evidence
# Each change to the shortlist causes refits, and the last of the best keep changing by chance. So
# it changes only when a channel that ranks within this share of its places has none.
FOREMOST = 1 / 16


class Shortlist:
    def __init__(self, registry: FeatureRegistry, offers: Sequence[str]) -> None:
        """`offers` are the names that may follow a channel's, the most wanted first."""
        self._registry = registry
        self._ranks = {offer: rank for rank, offer in enumerate(offers)}
        self._promoted = registry.by_column(False)
        self.filled_at = -1  # the registry's revision; at any other, it needs a `fill`
        self.is_full = False  # some channel has no place

    def adopt(self, feature: str, parent: int) -> int:
        """The column of a stored feature of the channel `parent`, or NONE if it can have none."""
        registry, (sensor, name) = self._registry, split_feature(feature)
        if (column := registry.entries[sensor].columns.get(name)) is not None:
            return column
        if name.rpartition(".")[2] not in self._ranks:  # it is of another period
            return NONE
        added = registry.add_optional([(parent, name)], self._room(MAX_OPTIONAL))
        return added[0] if added else NONE

    def surplus(self, in_use: Indices) -> Indices:
        """The columns to release if `fill` would lack room: those beyond a channel's share."""
        shares, wanted = self._wanted()
        if sum(wanted.values()) <= self._room(self._registry.optional_limit):
            return np.empty(0, np.int64)
        names, spare = self._registry.features, np.setdiff1d(self._registry.from_past(), in_use)
        ranks = [self._ranks[names[column].rpartition(".")[2]] for column in spare.tolist()]
        return spare[np.array(ranks, np.int64) >= shares[self._registry.parents[spare]]]

    def fill(self) -> None:
        """Give each channel the rest of its share, as far as there is room."""
        registry, wanted = self._registry, []
        for parent, count in self._wanted()[1].items():
            sensor, channel = split_feature(registry.features[parent])
            names = (f"{channel}.{offer}" for offer in self._ranks)
            new = [name for name in names if name not in registry.entries[sensor].columns]
            wanted += [(parent, name) for name in new[:count]]
        registry.add_optional(wanted, self._room(registry.optional_limit))
        columns = registry.from_past()
        registry.dormant[columns] = registry.dormant[registry.parents[columns]]
        counts = self._counts()
        self.is_full = int(np.count_nonzero(self._shares(counts))) > self._places()
        self._promoted.array[:], self.filled_at = False, registry.revision

    def rotate(self, evidence: Reals, in_use: Indices) -> Indices:
        """Promote the channels with the most `evidence`, which is by kind and column, or 0.

        Returns the columns to release before `fill`. They are the features of the channels with the
        least evidence, other than those with a feature that is `in_use`.
        """
        registry, counts = self._registry, self._counts()
        evidence = evidence * (self._shares(counts) > 0)
        best, foremost = np.zeros((2, len(counts)), np.bool_)
        for scores in evidence:
            order = np.argsort(-scores, kind="stable")[: max(int(PROMOTED * self._places()), 1)]
            order = order[scores[order] > 0]
            best[order] = foremost[order[: max(int(FOREMOST * self._places()), 1)]] = True
        if counts[foremost].all():
            return np.empty(0, np.int64)
        self._promoted.array[:] = promoted = best & (counts == 0)
        self.filled_at, columns = -1, registry.from_past()
        best[registry.parents[np.intersect1d(columns, in_use)]] = True
        idle = np.flatnonzero((counts > 0) & ~best)
        excess = max(np.count_nonzero(promoted | (counts > 0)) - self._places(), 0)
        leaving = idle[np.argsort(evidence.max(axis=0)[idle], kind="stable")[:excess]]
        return columns[np.isin(registry.parents[columns], leaving)]

    def _wanted(self) -> tuple[Indices, dict[int, int]]:
        """By column, the channel's share, and how many features it is to be given."""
        registry, counts = self._registry, self._counts()
        shares, places = self._shares(counts), self._places() - np.count_nonzero(counts)
        short = np.flatnonzero((counts < shares) & ((counts > 0) | (places > 0)))
        wanted = {}
        for column in short[np.argsort(~self._promoted.array[short], kind="stable")].tolist():
            if places <= 0 and not counts[column]:
                continue
            sensor, channel = split_feature(registry.features[column])
            # A stored name may turn out to be a waveform's feature, so it has to be reported first.
            if channel in registry.entries[sensor].channels:
                wanted[column] = int(shares[column] - counts[column])
                places -= not counts[column]
        return shares, wanted

    def _shares(self, counts: Indices) -> Indices:
        channels, states = self._channels(counts), StateChannels.of(self._registry).by_feature
        words = [
            its for each in states.values() if len(its := each.columns[channels[each.columns]])
        ]
        claims = int(channels.sum()) - sum(len(its) - 1 for its in words)
        share = max(self._shared() // max(claims, 1), MIN_EACH)
        shares = share * channels.astype(np.int64)
        for its in words:
            shares[its] = share // len(its) + (np.arange(len(its)) < share % len(its))
        return np.minimum(shares, len(self._ranks))

    def _counts(self) -> Indices:
        """By column, the features from its past."""
        registry = self._registry
        return np.bincount(registry.parents[registry.from_past()], minlength=len(registry.features))

    def _channels(self, counts: Indices) -> Mask:
        """Those that have a claim to a share, including any that have yet to return."""
        return np.asarray(self._registry.active_channels() | (counts > 0))

    def _shared(self) -> int:
        return SHARED * self._registry.optional_limit // MAX_OPTIONAL

    def _places(self) -> int:
        return self._shared() // MIN_EACH

    def _room(self, limit: int) -> int:
        return max(limit - int(np.count_nonzero(self._registry.optional)), 0)
