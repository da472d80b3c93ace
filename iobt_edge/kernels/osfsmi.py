"""Fixed-size feature selection in the style of OSFSMI-k (Rahmaninia and Moradi, 2018)."""

import numpy as np

from iobt_edge.kernels import Indices, Reals, inner_kernel, kernel


@inner_kernel
def _effectiveness(
    feature: int, chosen: Indices, without: int, relevance: Reals, redundancy: Reals, weights: Reals
) -> float:
    """Relevance minus mean redundancy with the chosen features, times the feature's weight."""
    shared, others = 0.0, 0
    for other in chosen:
        if other != without:
            shared += redundancy[feature, other]
            others += 1
    return float(weights[feature] * (relevance[feature] - shared / max(others, 1)))


@kernel
def choose_subset(
    relevance: Reals,
    redundancy: Reals,
    weights: Reals,
    sensors: Indices,
    max_features: int,
    max_sensors: int,
) -> Indices:
    """A sparse subset of the candidates whose weight is positive.

    Each round admits the best effective candidate that the limit on sensors allows, so no
    result depends on an order of arrival. Once the subset is full, the newcomer replaces the
    feature that it improves on best. The rounds end when it improves on none.
    """
    chosen, size = np.empty(max_features, np.int64), 0
    waiting = weights > 0
    while True:
        distinct = 0
        for place in range(size):
            distinct += not _any_from(sensors[chosen[place]], chosen[:place], sensors)
        newcomer, best = -1, 0.0
        for feature in range(len(waiting)):
            fits = distinct < max_sensors or _any_from(sensors[feature], chosen[:size], sensors)
            if waiting[feature] and fits:
                effect = _effectiveness(
                    feature, chosen[:size], feature, relevance, redundancy, weights
                )
                if effect > best:
                    newcomer, best = feature, effect
        if newcomer < 0:
            return chosen[:size]
        waiting[newcomer] = False
        if size < max_features:
            chosen[size] = newcomer
            size += 1
            continue

        replaced, best = -1, 0.0
        for place in range(size):
            rival = chosen[place]
            gain = _effectiveness(newcomer, chosen, rival, relevance, redundancy, weights)
            gain -= _effectiveness(rival, chosen, rival, relevance, redundancy, weights)
            if gain > best:
                replaced, best = place, gain
        if replaced < 0:
            return chosen[:size]
        chosen[replaced] = newcomer


@inner_kernel
def _any_from(sensor: int, features: Indices, sensors: Indices) -> bool:
    found = False
    for feature in features:
        found |= sensors[feature] == sensor
    return found
