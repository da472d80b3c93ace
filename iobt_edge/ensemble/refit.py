"""The slow work: forget what labels contradict, reselect, and regrow the members that need it."""

from dataclasses import dataclass, field

import numpy as np

from iobt_edge.ensemble.members.trees import Member
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.features.availability import Availability
from iobt_edge.kernels import Indices, Reals
from iobt_edge.memory.drift import contradicted, find_drift
from iobt_edge.memory.reservoir import Memory
from iobt_edge.selection.budget import within_budget
from iobt_edge.selection.shortlist import Shortlister
from iobt_edge.selection.subsets import Subset, diverse_subsets
from iobt_edge.settings import TaskSettings

# Trees that grew frame by frame keep splits made on little evidence, so a member is regrown
# once it has learned this many examples for each frame that it was grown from.
REGROW_AFTER = 0.5


@dataclass(frozen=True, slots=True)
class RefitResult:
    """What a review found."""

    ensemble: Ensemble
    relevance: Reals = field(default_factory=lambda: np.empty(0))  # by column
    spare: tuple[int, ...] = ()  # sensors that would stand in for the members' own
    forgotten: int = 0
    weighed: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # columns


class Refitter:
    """Reviews one task. While it does, nothing else may touch the task's memory."""

    def __init__(self, memory: Memory, limits: TaskSettings, rng: np.random.Generator) -> None:
        self._memory, self.limits, self._rng = memory, limits, rng
        self._selector = Shortlister(memory, rng)
        self._trusted = Availability.empty().trusted

    def review(self, ensemble: Ensemble, availability: Availability) -> RefitResult:
        memory, members = self._memory, ensemble.members
        found = find_drift(memory, ensemble.held_out, ensemble.tolerance) if members else []
        stale = contradicted(memory, found, ensemble.columns)
        if len(stale):
            memory.forget(stale)
            members = []
        slots = memory.slots()
        if not len(slots):
            return RefitResult(Ensemble([], memory))

        # When sensors come or go, loyalty to a stand-in must not keep out the better sensor.
        settled = np.array_equal(availability.trusted, self._trusted)
        present, self._trusted = (
            [member.subset for member in members if settled],
            availability.trusted,
        )
        for allowed in (availability.trusted, availability.usable):
            candidates = self._selector.candidates(allowed, availability.owners, ensemble.columns)
            afforded = within_budget(
                candidates, availability.traffic, ensemble.columns, self.limits
            )
            if subsets := diverse_subsets(candidates.only(afforded), self.limits, present):
                break

        fit = [
            member
            for member in members
            if memory.revision - member.revision < REGROW_AFTER * member.frames
            and not memory.rewritten_since(member.revision, member.subset)
        ]
        members = [
            _take(fit, subset) or Member(subset, memory, slots, self._rng) for subset in subsets
        ]
        members = [member for member in members if member.frames]

        busy = availability.owners[[column for member in members for column in member.subset]]
        idle = candidates.useful & (candidates.sensors[:, None] != busy).all(axis=1)
        spare = candidates.sensors[candidates.choose(1.0 * idle, self.limits)] if members else busy
        relevance, weighed = self._selector.relevance, self._selector.weighed
        return RefitResult(
            Ensemble(members, memory), relevance, tuple(spare.tolist()), len(stale), weighed
        )


def _take(members: list[Member], subset: Subset) -> Member | None:
    """Remove and return a member that has this subset."""
    for place, member in enumerate(members):
        if member.subset == subset:
            return members.pop(place)
    return None
