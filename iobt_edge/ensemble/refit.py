"""Refitting: when it is due, and the work of forgetting, reselecting and fitting members anew."""

from typing import NamedTuple

import numpy as np

from iobt_edge.ensemble.members import kind_at
from iobt_edge.ensemble.validation import ScoredMember
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.features.availability import Availability
from iobt_edge.features.registry import Released
from iobt_edge.kernels import Indices, Readings, Reals
from iobt_edge.kernels.schedule import COUNTERS, DRIFT_INTERVAL, MAX_INTERVAL, NO_DEADLINE, advance
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.memory.drift import contradicted, find_drift
from iobt_edge.memory.reservoir import Memory
from iobt_edge.selection.forward import ForwardSelection
from iobt_edge.selection.shortlist import Shortlister
from iobt_edge.selection.subsets import Pool, Subset, diverse_subsets, within_budget
from iobt_edge.settings import TaskSettings

# Online updates rest on little evidence, so a member is fitted anew once it has learned this many
# examples for each frame that it was fitted to.
MAX_ONLINE_SHARE = 0.5
LF = 2
SETTLING = 16  # frames that a refit may wait after a change of features that broke no member
# Fewest examples between refits, unless one is of a new class. With a much longer wait, errors on
# a new class would add up to what looks like an old class under a new name.
MIN_INTERVAL = 16


class RefitSchedule:
    """Decides when to refit. It counts frames and examples, so clocks and blocks do not matter.

    Members learn each example at once, so a refit can wait until a class is new or has grown
    fourfold, or the examples since the features last changed have trebled. With intervals that
    grow geometrically, all refits together cost a small multiple of the last.
    """

    def __init__(self, classification: bool) -> None:
        self._classification = classification
        self._counters = np.zeros(1, COUNTERS)
        self.restart(np.empty(0, np.int64))

    def restart(self, class_sizes: Indices) -> None:
        now = self._counters[0]
        interval = min(max(2 * int(now["stable"]), MIN_INTERVAL), MAX_INTERVAL)
        self._steps = np.full(MAX_CLASSES, MAX_INTERVAL)  # by class, the progress of one example
        for code, size in enumerate(class_sizes.tolist()):
            self._steps[code] //= min(max(3 * size, MIN_INTERVAL), interval) if size else 1
        now["frames"] = now["progress"] = 0
        now["deadline"] = now["pause_ends"] = NO_DEADLINE

    def advance(self, frames: int, places: Indices, targets: Readings) -> int:
        """Count up to `frames`, stopping when a refit or a drift check is due. Returns how many.

        Each example comes after the frame at its place. With no frames, all are counted at once.
        """
        return advance(self._counters, self._steps, self._classification, frames, places, targets)

    def availability_changed(self) -> None:
        now = self._counters[0]
        now["stable"], now["deadline"] = 0, min(now["deadline"], SETTLING)

    def make_due(self) -> None:
        self._counters[0]["deadline"] = 0

    def take_drift_check(self) -> bool:
        """Whether a check for drift is due. If so, it counts as done."""
        if due := bool(self._counters[0]["unchecked"] >= DRIFT_INTERVAL):
            self._counters[0]["unchecked"] = 0
        return due

    @property
    def due(self) -> bool:
        _, _, frames, progress, deadline, pause_ends = self._counters.item()
        return bool(progress >= MAX_INTERVAL or frames >= min(deadline, pause_ends))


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

    def refit(self, old: Ensemble, offer: Availability, settings: TaskSettings) -> RefitResult:
        memory, members, shortlister = self._memory, old.members, self._shortlister
        from_sensor = bool(settings.label_from)
        drifts = find_drift(memory, old.held_out, old.tolerance, from_sensor) if members else []
        if len(stale := contradicted(memory, drifts, old.columns)):
            memory.forget(stale)
            members = []
        if not len(slots := memory.slots()):
            return RefitResult(Ensemble([], memory))

        # After sensors come or go there is no incumbent bonus: it could keep a better sensor out.
        unchanged = np.array_equal(offer.trusted, self._trusted)
        incumbents = [member.subset for member in members if unchanged]
        self._trusted = offer.trusted
        for allowed in (offer.trusted, offer.usable):  # sensors on probation are the fallback
            candidates = shortlister.candidates(allowed, offer.owners, old.columns, offer.from_time)
            affordable = within_budget(candidates, offer.traffic, old.columns, settings)
            kinds = [kind_at(p, memory.classification) for p in range(settings.members)]
            linear = (
                self._linear_pool(affordable, offer, settings)
                if any(k.is_linear for k in kinds)
                else None
            )
            pools = [linear if kind.is_linear else None for kind in kinds]
            if subsets := diverse_subsets(affordable, settings, incumbents, pools):
                break
        members = self._members_for(subsets, members, slots)

        used = offer.owners[[column for member in members for column in member.subset]]
        idle = candidates.useful & (candidates.sensors[:, None] != used).all(axis=1)
        spare = candidates.sensors[candidates.choose(1.0 * idle, settings)] if members else used
        ensemble = Ensemble(members, memory, old.classes)
        relevance, judged = shortlister.relevance, shortlister.judged
        return RefitResult(ensemble, relevance, judged, tuple(spare.tolist()), len(stale))

    def _linear_pool(self, candidates, offer, settings):
        memory = self._memory
        believable = self._shortlister.believable
        columns = np.flatnonzero(believable[: len(offer.owners)])
        if not len(columns):
            return None
        slots = memory.slots()
        slots = slots[:: 1 + len(slots) // 2049]
        forward = ForwardSelection(memory.values[slots[:, None], columns], memory.targets[slots])
        sensors = offer.owners[columns]
        return Pool(
            columns,
            sensors,
            np.ones(len(columns), bool),
            lambda w: forward.choose(
                w, sensors, LF * settings.features_per_member, settings.sensors_per_member
            ),
        )

    def _members_for(
        self, subsets: list[Subset], old: list[ScoredMember], slots: Indices
    ) -> list[ScoredMember]:
        """A member for each subset: an old one that is still up to date, or else a new one."""
        memory, members = self._memory, []
        reusable = [
            member
            for member in old
            if memory.revision - member.revision < MAX_ONLINE_SHARE * member.frames
            and not memory.rewritten_since(member.revision, member.subset)
        ]
        for position, subset in enumerate(subsets):
            if not subset:
                continue
            kind = kind_at(position, memory.classification)
            if same := [m for m in reusable if m.subset == subset and type(m.model) is kind]:
                members.append(reusable.pop(reusable.index(same[0])))
            else:
                members.append(ScoredMember(kind, subset, memory, slots, self._rng))
        return [member for member in members if member.frames]
