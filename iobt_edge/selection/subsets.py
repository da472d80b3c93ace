"""Choosing a subset of features for each member, so that the ensemble survives lost sensors."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.osfsmi import choose_subset
from iobt_edge.protocol import Criterion
from iobt_edge.selection.criteria import Information, Pairs, choose
from iobt_edge.settings import TaskSettings

REUSE_PENALTY = 0.95  # multiplies a feature's weight for each earlier member that uses it
INCUMBENT_BONUS = 1.15  # multiplies the weight of a feature in use, so a near tie causes no refit

Subset = tuple[int, ...]  # columns, in order


@dataclass(frozen=True, slots=True)
class Candidates:
    """The shortlisted features. Each array has an entry for each, or for each pair."""

    columns: Indices
    sensors: Indices
    relevance: Reals  # I(f;C), above what chance gives
    redundancy: Reals  # I(f;g) - I(f;g|C)
    weights: Reals  # up to 1: less with few readings in some class, and 0 outside the budget
    useful: Mask  # significantly relevant, alone or in a pair
    shared: Reals  # I(f;g)
    entropy: Reals
    class_entropy: float

    def choose(self, weights: Reals, settings: TaskSettings) -> Indices:
        """The indices of one subset, by the task's criterion. A weight of 0 rules a feature out."""
        weights = self.weights * weights
        size, max_sensors = settings.features_per_member, settings.sensors_per_member
        if settings.method is Criterion.OSFSMI_K:
            arrays = self.relevance, self.redundancy, weights, self.sensors
            return choose_subset(*arrays, size, max_sensors)
        known = Information(
            self.relevance,
            weights > 0,  # the caller has already ruled out the irrelevant ones
            self.entropy,
            self.class_entropy,
            lambda index: Pairs(self.shared[index], self.redundancy[index]),
            np.argsort(self.columns),
        )
        chosen = list[int]()
        for index in islice(choose(settings.method, known, weights, size), size):
            chosen.append(index)
            if len(set(self.sensors[chosen])) == max_sensors:
                weights *= np.isin(self.sensors, self.sensors[chosen])
        return np.array(chosen, np.int64)


def diverse_subsets(
    candidates: Candidates, settings: TaskSettings, incumbents: Sequence[Subset] = ()
) -> list[Subset]:
    """A subset for each member, which stays as in `incumbents` unless another is clearly better.

    Sensors are ranked and assigned round-robin to the last `tolerates + 1` members, or two. Those
    have no sensor in common, so any `tolerates` losses leave one intact. The rest choose freely.
    """
    order = np.lexsort((-candidates.relevance * candidates.weights, ~candidates.useful))
    order = order[candidates.weights[order] > 0]
    if not (ranked := list(dict.fromkeys(candidates.sensors[order].tolist()))):
        return []
    disjoint = min(max(settings.tolerates + 1, 2), len(ranked), settings.members)
    allowed = np.ones((settings.members, len(candidates.columns)), np.bool_)
    ranks = (candidates.sensors[:, None] == ranked).argmax(axis=1)
    allowed[-disjoint:] = ranks % disjoint == np.arange(disjoint)[:, None]
    # A member with no useful feature takes the others, so that the ensemble is never empty.
    useful = allowed & candidates.useful
    by_member = 1.0 * np.where(useful.any(axis=1, keepdims=True), useful, allowed)
    indices = {column: index for index, column in enumerate(candidates.columns.tolist())}
    for weights, subset in zip(by_member, incumbents, strict=False):
        weights[[indices[column] for column in subset if column in indices]] *= INCUMBENT_BONUS

    subsets, penalties = [], np.ones(len(candidates.columns))
    for weights in by_member:
        chosen = candidates.choose(penalties * weights, settings)
        penalties[chosen] *= REUSE_PENALTY
        if len(chosen):
            subsets.append(tuple(sorted(candidates.columns[chosen].tolist())))
    return subsets


def within_budget(
    candidates: Candidates, traffic: Reals, in_use: Indices, settings: TaskSettings
) -> Candidates:
    """Rule out the sensors that the budget has no room for. `traffic` is their bytes a second.

    This is a greedy knapsack: sensors are taken in order of what their best feature adds, divided
    by the share of the budget that they cost.
    """
    if not (settings.budget_sensors or settings.budget_bytes):
        return candidates
    max_sensors, room = settings.budget_sensors or math.inf, settings.budget_bytes or math.inf
    costs = traffic[candidates.sensors]
    shares = np.maximum(costs / room, 1 / min(max_sensors, len(set(candidates.sensors)) or 1))
    bonus = np.where(np.isin(candidates.columns, in_use), INCUMBENT_BONUS, 1)
    weights = candidates.weights * bonus / shares
    allowed, chosen = np.zeros(len(costs), np.bool_), np.empty(0, np.int64)
    while len(chosen) < max_sensors and (affordable := ~allowed & (costs <= room)).any():
        overlap = candidates.redundancy[:, chosen].sum(axis=1) / max(len(chosen), 1)
        worth = weights * (candidates.relevance - overlap)
        best = int(np.lexsort((worth, candidates.useful, affordable))[-1])
        chosen = np.append(chosen, best)
        allowed |= candidates.sensors == candidates.sensors[best]
        room -= costs[best]
    useful = candidates.useful & allowed
    return replace(candidates, weights=candidates.weights * allowed, useful=useful)


def tolerates(members: Sequence[Collection[Hashable]]) -> int:
    """The largest d such that losing any d sensors leaves one of the members, or 0 if none.

    That is one less than the size of a minimum hitting set of the members' sensors. The set must
    hold a sensor of each surviving member, so a breadth-first search branches on just one member.
    """
    hits: dict[Hashable, int] = {}  # by sensor, a bit for each member that uses it
    for index, sensors in enumerate(members):
        for sensor in sensors:
            hits[sensor] = hits.get(sensor, 0) | 1 << index
    choices = [{hits[sensor] for sensor in sensors} for sensors in members]
    survivors, losses = {(1 << len(members)) - 1}, 0
    while 0 not in survivors:
        survivors = {left & ~hit for left in survivors for hit in choices[left.bit_length() - 1]}
        losses += 1
    return max(losses - 1, 0)
