"""Refitting: forgetting what is contradicted, reselecting, and fitting members anew."""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from iobt_edge import blas
from iobt_edge.ensemble.members import kinds_for
from iobt_edge.ensemble.members.base import Member
from iobt_edge.ensemble.validation import ScoredMember
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.features.availability import Availability
from iobt_edge.features.registry import Released
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.memory.drift import LabelDrift, contradicted, find_drift
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns
from iobt_edge.selection.forward import MAX_COLUMNS, forward_pool
from iobt_edge.selection.shortlist import TIME_WEIGHT, Shortlister
from iobt_edge.selection.subsets import Candidates, DiverseSubsets, Pool, Subset, within_budget
from iobt_edge.settings import TaskSettings

# Online updates rest on little evidence, so a member is fitted anew once it has learned this many
# examples for each frame that it was fitted to.
MAX_ONLINE_SHARE = 0.5
CLEAR_SHARE, CLEAR_GAIN = 0.3, 0.05  # of the error, or in skill: either is clearly better
MIN_LINEAR_FRAMES = 16  # until then, only members that learn each example at once
TRIED_SHARE = 0.6  # of the members, over which the recipes take turns; the best gets the rest


class Recipe(NamedTuple):
    """One way to make a member."""

    kind: type[Member]
    pool: Pool


class RefitResult(NamedTuple):
    ensemble: Ensemble
    relevance: Reals = np.empty(0)  # by column; empty until there has been a selection
    judged: Indices = np.empty(0, np.int64)  # the columns with enough readings in every class
    spare: tuple[int, ...] = ()  # the best sensors that no member uses
    forgotten: int = 0  # frames that later labels contradicted

    def without(self, released: Released) -> "RefitResult":
        """What it says of the columns and sensors that are left."""
        return self._replace(
            relevance=self.relevance * ~released.among(len(self.relevance)),
            judged=np.setdiff1d(self.judged, released.columns),
            spare=tuple(sensor for sensor in self.spare if sensor not in released.sensors),
        )


class Refitter:
    """Refits one ensemble. While it runs, nothing else may touch the memory."""

    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        self._memory, self._rng = memory, rng
        self._shortlister = Shortlister(memory, rng)
        self._trusted = Availability.empty().trusted  # as of the last refit

    @blas.single_threaded()
    def refit(self, old: Ensemble, offer: Availability, settings: TaskSettings) -> RefitResult:
        memory, members, shortlister = self._memory, old.members, self._shortlister
        from_sensor = bool(settings.label_from)
        drifts = find_drift(memory, old.held_out, old.tolerance, from_sensor) if members else []
        if len(stale := _stale(memory, drifts, old.columns, offer.from_time)):
            memory.forget(stale)
            members = []
        if not len(slots := memory.slots()):
            return RefitResult(Ensemble([], memory))

        # After sensors come or go there is no incumbent bonus: it could keep a better sensor out.
        unchanged = np.array_equal(offer.trusted, self._trusted)
        incumbents = [member.subset for member in members if unchanged]
        self._trusted = offer.trusted
        if settings.budget_sensors:  # which the clock would use up
            offer = offer.only(offer.owners != offer.built_in)
        for allowed in (offer.trusted, offer.usable):  # sensors on probation are the fallback
            candidates = shortlister.candidates(allowed, offer.owners, old.columns, offer.from_time)
            affordable = within_budget(candidates, offer.traffic, old.columns, settings)
            if affordable.weights[affordable.sensors != offer.built_in].any():
                break
        subsets = DiverseSubsets(affordable, settings, offer.owners, offer.built_in)
        recipes = self._recipes(slots, affordable, offer, subsets.settings)
        members = self._make_members(slots, recipes, subsets, incumbents, members, settings.members)

        used = offer.owners[[column for member in members for column in member.subset]]
        idle = candidates.useful & (candidates.sensors[:, None] != used).all(axis=1)
        spare = candidates.sensors[candidates.choose(1.0 * idle, settings)] if members else used
        ensemble = Ensemble(members, memory, old.classes)
        relevance, judged = shortlister.relevance, shortlister.judged
        return RefitResult(ensemble, relevance, judged, tuple(spare.tolist()), len(stale))

    def _recipes(
        self, slots: Indices, candidates: Candidates, offer: Availability, settings: TaskSettings
    ) -> list[Recipe]:
        """Simplest first: the present readings; all features; and those that a linear fit needs."""
        memory, shortlister = self._memory, self._shortlister
        from_time = pad_columns(offer.from_time, len(shortlister.complete), False)
        timed = from_time[candidates.columns]
        pools = [
            Pool.of(candidates, allowed, settings) for allowed in (~timed, np.ones_like(timed))
        ]

        fit = shortlister.complete.copy()
        if memory.classification:
            fit &= shortlister.believable | ~from_time[: len(fit)]
        else:  # a spread or a count that leaves its taught range would take the answer with it
            fit &= ~pad_columns(offer.nonlinear, len(fit), False)[: len(fit)]
        if settings.budget_sensors or settings.budget_bytes:
            affordable = candidates.sensors[candidates.weights > 0]
            fit[np.flatnonzero(fit)] = np.isin(offer.owners[np.flatnonzero(fit)], affordable)
        columns = shortlister.best_of(fit, offer.owners, MAX_COLUMNS)
        weights = np.where(from_time[columns], TIME_WEIGHT, 1)
        forward = pools[-1]
        if len(columns):
            forward = forward_pool(memory, slots, columns, offer.owners[columns], weights, settings)
        kinds = kinds_for(memory.classification)
        if memory.class_sizes().sum() < MIN_LINEAR_FRAMES:
            kinds = [kind for kind in kinds if not kind.is_linear] or kinds
        return [
            Recipe(kind, pool)
            for kind in kinds
            for pool in ([forward] if kind.is_linear else pools + [forward] * memory.classification)
        ]

    def _make_members(
        self,
        slots: Indices,
        recipes: list[Recipe],
        subsets: DiverseSubsets,
        incumbents: list[Subset],
        old: list[ScoredMember],
        count: int,
    ) -> list[ScoredMember]:
        """Each is an old member that is still up to date, or else a new one."""
        memory, made = self._memory, []
        reusable = [
            member
            for member in old
            if memory.revision - member.revision < MAX_ONLINE_SHARE * member.frames
            and not memory.rewritten_since(member.revision, member.subset)
        ]
        by_recipe: list[list[ScoredMember]] = [[] for _ in recipes]
        # Numbers are weighted by kind, so there every recipe keeps its share.
        turns = max(TRIED_SHARE * count, len(recipes)) if memory.classification else count
        for position in range(count):
            turn = position % len(recipes) if position < turns else _best(by_recipe)
            in_order = recipes[turn:] + recipes[:turn]
            pools = [recipe.pool for recipe in in_order]
            place, subset = subsets.next(pools, *incumbents[position : position + 1])
            if not subset:
                continue
            kind = in_order[place].kind
            if same := [m for m in reusable if m.subset == subset and type(m.model) is kind]:
                member = reusable.pop(reusable.index(same[0]))
            elif not (member := ScoredMember(kind, subset, memory, slots, self._rng)).frames:
                continue
            made.append(member)
            by_recipe[turn] += [member] * (position < turns and not place)
        return made


def _stale(memory: Memory, drifts: list[LabelDrift], columns: Indices, from_time: Mask) -> Indices:
    if not drifts:
        return columns[:0]
    # By a slow feature, no old frame would ever be near a new one.
    readings = np.setdiff1d(columns, np.flatnonzero(from_time))
    return contradicted(memory, drifts, readings if len(readings) else columns)


def _best(by_recipe: list[list[ScoredMember]]) -> int:
    """The recipe whose members err least. Any but the first must be clearly better."""
    errors = 1 - np.array([fmean([m.skill for m in members] or [-1]) for members in by_recipe])
    errors[0] -= min(CLEAR_SHARE * errors[0], CLEAR_GAIN)
    return int(errors.argmin())
