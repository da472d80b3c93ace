"""Fills in the feature of a word for the frames from before its channel first said it.

A text state has a 0/1 feature for each word, so a frame that has any of them has the value of all.
Without this, a word that is new would count as missing in every earlier example.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from iobt_edge.features.registry import NONE, FeatureRegistry
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.protocol import SWITCH_WORDS, split_state


class StateChannel(NamedTuple):
    columns: Indices  # of its words
    words: tuple[str, ...]
    own_column: int  # where it gave 1 and 0 while it was a switch, or numbers; or NONE


class StateChannels(NamedTuple):
    by_feature: dict[str, StateChannel]  # by the channel's full name

    @classmethod
    def of(cls, registry: FeatureRegistry) -> "StateChannels":
        words = defaultdict[str, dict[int, str]](dict)
        for column in np.flatnonzero(registry.is_state).tolist():
            if state := split_state(registry.features[column]):
                words[state[0]][column] = state[1]
        own = {
            name: c for c, name in enumerate(registry.features if words else ()) if name in words
        }
        return cls(
            {
                name: StateChannel(np.array([*its]), (*its.values(),), own.get(name, NONE))
                for name, its in words.items()
            }
        )

    @property
    def width(self) -> int:
        """The columns that `fill` needs."""
        channels = self.by_feature.values()
        return max((max(*each.columns, each.own_column) + 1 for each in channels), default=0)

    def fill(self, values: Readings) -> tuple[Mask, Indices]:
        """Fill `values` in place, as far as they reach. Returns the rows and columns changed."""
        rows, changed = np.zeros(len(values), np.bool_), [np.empty(0, np.int64)]
        for columns, words, own_column in self.by_feature.values():
            within = columns < values.shape[1]
            given = values[:, (columns := columns[within])]
            if not (missing := np.isnan(given)).any():
                continue
            own = np.full(len(values), np.nan, np.float32)
            if NONE < own_column < values.shape[1]:
                own = values[:, own_column]
            is_known = ~missing.all(axis=1) | ~np.isnan(own)
            meanings = np.array([SWITCH_WORDS.get(word.casefold(), np.nan) for word in words])
            said = (own[:, None] == meanings[within]) & ~(given == 1).any(axis=1, keepdims=True)
            values[:, columns] = np.where(filled := missing & is_known[:, None], said, given)
            rows |= filled.any(axis=1)
            changed.append(columns[filled.any(axis=0)])
        return rows, np.concatenate(changed)
