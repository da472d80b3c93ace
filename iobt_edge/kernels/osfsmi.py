"""OSFSMI-style admission and elimination, in its fixed-size form."""

import numpy as np

from iobt_edge.kernels import Indices, Reals, inner_kernel, kernel


@inner_kernel
def _effectiveness(
    feature: int, chosen: Indices, without: int, relevance: Reals, redundancy: Reals, favour: Reals
) -> float:
    """Relevance less mean redundancy with the chosen features, scaled by `favour`."""
    shared, others = 0.0, 0
    for other in chosen:
        if other != without:
            shared += redundancy[feature, other]
            others += 1
    return float(favour[feature] * (relevance[feature] - shared / max(others, 1)))


@kernel
def choose_subset(
    relevance: Reals,
    redundancy: Reals,
    favour: Reals,
    sensors: Indices,
    max_features: int,
    max_sensors: int,
) -> Indices:
    """A sparse subset of the candidates whose `favour` is positive.

    Each round admits the most effective candidate that the limit on sensors allows, so no
    result depends on an order of arrival. Once the subset is full, the newcomer eliminates the
    feature that it would improve on most. If it would improve on none, the rounds end.
    """
    chosen, size = np.empty(max_features, np.int64), 0
    waiting = favour > 0
    while True:
        distinct = 0
        for place in range(size):
            distinct += not _any_from(sensors[chosen[place]], chosen[:place], sensors)
        newcomer, most = -1, 0.0
        for feature in range(len(waiting)):
            fits = distinct < max_sensors or _any_from(sensors[feature], chosen[:size], sensors)
            if waiting[feature] and fits:
                effect = _effectiveness(
                    feature, chosen[:size], feature, relevance, redundancy, favour
                )
                if effect > most:
                    newcomer, most = feature, effect
        if newcomer < 0:
            return chosen[:size]
        waiting[newcomer] = False
        if size < max_features:
            chosen[size] = newcomer
            size += 1
            continue

        seat, most = -1, 0.0
        for place in range(size):
            rival = chosen[place]
            gain = _effectiveness(newcomer, chosen, rival, relevance, redundancy, favour)
            gain -= _effectiveness(rival, chosen, rival, relevance, redundancy, favour)
            if gain > most:
                seat, most = place, gain
        if seat < 0:
            return chosen[:size]
        chosen[seat] = newcomer


@inner_kernel
def _any_from(sensor: int, features: Indices, sensors: Indices) -> bool:
    found = False
    for feature in features:
        found |= sensors[feature] == sensor
    return found
