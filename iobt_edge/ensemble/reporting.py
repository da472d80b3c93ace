"""A task's members, in the words of the `selection` topic."""

import math

import numpy as np

from iobt_edge.ensemble.refit import RefitResult
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.events import Costs, MemberSummary, Selection
from iobt_edge.features.availability import Availability
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.selection.tolerance import tolerates


def summarise(
    time: float,
    task: str,
    plan: RefitResult,
    availability: Availability,
    registry: FeatureRegistry,
    wanted: int,
) -> Selection:
    def names(sensors: set[int]) -> tuple[str, ...]:
        return tuple(sorted(registry.sensors[sensor] for sensor in sensors))

    members, weights = plan.ensemble.members, plan.ensemble.weights
    sensors = [set(availability.owners[member.columns].tolist()) for member in members]
    sound = [own for own, member in zip(sensors, members, strict=True) if member.beats_guessing]
    tolerated = tolerates(sound)
    judged = set(availability.owners[availability.trusted].tolist()) if sound else set()
    idle = judged.difference(*sensors)
    reserve = idle & {
        *plan.spare,
        *availability.closest_peers[list(set().union(*sensors))].ravel().tolist(),
    }
    # One that came after the labels may be the best of all.
    reserve |= idle - {
        *availability.owners[plan.weighed[plan.weighed < len(availability.owners)]].tolist()
    }
    relevant = np.argsort(-plan.relevance, kind="stable")[: np.count_nonzero(plan.relevance > 0)]
    bits = plan.relevance[relevant] / math.log(2)
    return Selection(
        time,
        task,
        tuple(
            MemberSummary(tuple(registry.features[c] for c in member.subset), names(own), weight)
            for member, own, weight in zip(
                members, sensors, (weights / (weights.sum() or 1)).tolist(), strict=True
            )
        ),
        tolerated,
        _shortfall(wanted, tolerated, sensors, sound),
        dict(
            zip(map(registry.features.__getitem__, relevant.tolist()), bits.tolist(), strict=True)
        ),
        names(reserve),
        names(idle - reserve),
        float(availability.traffic[list(idle - reserve)].sum()),
    )


def costs(ensemble: Ensemble, availability: Availability, registry: FeatureRegistry) -> Costs:
    sensors = [availability.owners[member.columns] for member in ensemble.members]
    without = {
        registry.sensors[sensor]: ensemble.only(np.array([sensor not in own for own in sensors]))
        for sensor in np.unique(availability.owners[ensemble.columns]).tolist()
    }
    return Costs(ensemble.score(), {name: rest.score() for name, rest in without.items()})


def _shortfall(
    wanted: int, tolerated: int, members: list[set[int]], sound: list[set[int]]
) -> str | None:
    if tolerated >= wanted:
        return None
    useful = len(set().union(*sound))
    if not members:
        cause = (
            "there are no members, for want of labels, of trusted readings or of room in a budget"
        )
    elif not sound:
        cause = "no member beats guessing yet, so more labels or other sensors are needed"
    elif useful <= wanted:
        cause = f"that takes {wanted + 1} useful sensors, and the members have {useful}"
    elif len(sound) < len(members):
        cause = "the members on the weaker sensors do not beat guessing"
    else:
        cause = "members were lost"
    return f"tolerates {tolerated} where {wanted} was asked for: {cause}"
