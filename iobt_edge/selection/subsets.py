"""Choosing a subset of features for each member, so that the ensemble survives lost sensors."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.kernels.osfsmi import choose_subset
from iobt_edge.protocol import Criterion
from iobt_edge.selection.criteria import Information, Pairs, choose
from iobt_edge.settings import TaskSettings

# With so many useful sensors, subsets must differ, and no sensor is in over this share of them.
PLENTY, MAX_SHARE = 3, 0.7
REUSE_PENALTY = 0.8  # multiplies a feature's weight for each earlier member that uses it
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


class Pool(NamedTuple):
    """Features from which a member can choose, and how it does."""

    columns: Indices
    sensors: Indices
    weights: Reals
    useful: Mask
    choose: Callable[[Reals], Indices]  # from a weight for each, the indices of one subset

    @classmethod
    def of(cls, candidates: Candidates, allowed: Mask, settings: TaskSettings) -> Self:
        """Chosen among by mutual information."""
        weights = (allowed & (candidates.weights > 0)).astype(float)
        choose = partial(candidates.choose, settings=settings)
        return cls(candidates.columns, candidates.sensors, weights, candidates.useful, choose)


class DiverseSubsets:
    """Gives each member in turn a subset that is unlike those before it.

    Sensors are ranked and assigned round-robin to the last `tolerates + 1` members, or two. Those
    have no sensor in common, so any `tolerates` losses leave one intact. The rest choose freely,
    but for a penalty on features that are in use and a limit on the members of one sensor.
    """

    def __init__(
        self, candidates: Candidates, settings: TaskSettings, owners: Indices, built_in: int = -1
    ) -> None:
        """`owners` has the sensor of every column that a pool may hold.

        The `built_in` sensor cannot be lost, so it counts for nothing here.
        """
        columns, sensors = len(owners), owners.max(initial=0) + 1
        order = np.lexsort((-candidates.relevance * candidates.weights, ~candidates.useful))
        order = order[(candidates.weights[order] > 0) & (candidates.sensors[order] != built_in)]
        self._ranked = np.array([*dict.fromkeys(candidates.sensors[order].tolist())], np.int64)
        self._disjoint = min(max(settings.tolerates + 1, 2), len(self._ranked), settings.members)
        self._free = settings.members - self._disjoint
        useful = len(set(candidates.sensors[order[candidates.useful[order]]].tolist()))
        self._plenty = useful >= PLENTY
        self._max_uses = max(int(MAX_SHARE * settings.members) - 1, 1)  # by the free members
        self.settings = settings  # by which pools must choose, so that the sensors go round
        if self._plenty and self._free:
            most = min(max(useful * self._max_uses // self._free, 1), settings.sensors_per_member)
            self.settings = settings.model_copy(update={"sensors_per_member": most})
        self._penalties = REUSE_PENALTY ** np.arange(settings.members + 1)  # by number of uses
        self._subsets: list[Subset] = []
        self._column_uses, self._sensor_uses = (
            np.zeros(columns, np.int64),
            np.zeros(sensors, np.int64),
        )
        self._turns = np.zeros(sensors, np.int64)  # which of the last members each sensor goes to
        self._turns[self._ranked] = np.arange(len(self._ranked)) % max(self._disjoint, 1)

    def next(self, pools: Sequence[Pool], incumbent: Subset = ()) -> tuple[int, Subset]:
        """The first of the pools that has a subset for the next member, and that subset.

        It stays as the `incumbent` unless another is clearly better. It is empty if none has one.
        """
        place, subset = 0, Subset()
        for place, pool in enumerate(pools):  # noqa: B007 (it is returned)
            if len(chosen := self._choose(pool, incumbent)):
                subset = tuple(sorted(pool.columns[chosen].tolist()))
                self._column_uses[pool.columns[chosen]] += 1
                self._sensor_uses[pool.sensors[chosen]] += 1  # once, however often it is listed
                break
        self._subsets.append(subset)
        return place, subset

    def _choose(self, pool: Pool, incumbent: Subset) -> Indices:
        weights = pool.weights * self._allowed(pool.sensors)
        # Those that are not useful are a last resort, so that the ensemble is not empty.
        weights = useful if np.count_nonzero(useful := weights * pool.useful) else weights
        uses, bonus = self._column_uses[pool.columns], np.ones(len(self._column_uses))
        bonus[list(incumbent)] = INCUMBENT_BONUS
        weights *= self._penalties[uses] * bonus[pool.columns]
        chosen = pool.choose(weights)
        while self._plenty and len(chosen) and np.count_nonzero(weights) > 1:
            if tuple(sorted(pool.columns[chosen].tolist())) not in self._subsets:
                break
            weights[chosen[uses[chosen].argmax()]] = 0
            chosen = pool.choose(weights)
        return chosen

    def _allowed(self, sensors: Indices) -> Mask:
        if not len(self._ranked):
            return np.zeros(len(sensors), np.bool_)
        if (turn := len(self._subsets) - self._free) >= 0:
            return np.asarray(self._turns[sensors] == turn)
        unspent = self._sensor_uses < self._max_uses
        if self._plenty and np.count_nonzero(unspent[self._ranked]):
            return np.asarray(unspent[sensors])
        return np.ones(len(sensors), np.bool_)


def diverse_subsets(candidates: Candidates, settings: TaskSettings) -> list[Subset]:
    """A subset for each member, all by mutual information."""
    owners = np.zeros(candidates.columns.max(initial=0) + 1, np.int64)
    owners[candidates.columns] = candidates.sensors
    subsets = DiverseSubsets(candidates, settings, owners)
    pools = [Pool.of(candidates, candidates.weights > 0, subsets.settings)]
    return [subset for _ in range(settings.members) if (subset := subsets.next(pools)[1])]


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
