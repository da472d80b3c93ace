"""Describing an ensemble's members and sensors by name, as a `Selection` event."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from iobt_edge.ensemble.expectation import ENOUGH_RUNS
from iobt_edge.ensemble.online import OnlineEnsemble
from iobt_edge.ensemble.validation import MIN_RUNS
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.events import ExpectedScore, MemberSummary, Selection
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.selection.subsets import tolerates

MAX_NAMED = 5  # classes, in a sentence


def describe(task: str, online: OnlineEnsemble, registry: FeatureRegistry) -> Selection:
    def names(sensors: set[int]) -> tuple[str, ...]:
        return tuple(sorted(registry.sensors[sensor] for sensor in sensors))

    fitted, availability, owners = online.fitted, online.availability, online.availability.owners
    members, sensors, skilled = [], [], []
    for member, weight in zip(fitted.ensemble.members, fitted.ensemble.shares(), strict=True):
        sensors.append(used := availability.sensors_of(member.columns))
        if member.beats_guessing and used:  # one on the clock alone makes up for no lost sensor
            skilled.append(used)
        features = tuple(registry.features[column] for column in member.subset)
        members.append(MemberSummary(features, names(used), weight))

    in_use = set().union(*sensors)
    idle = availability.sensors_of(availability.trusted) - in_use if skilled else set()
    peers = (peer for sensor in in_use for peer in availability.closest_peers.get(sensor, ()))
    reserve = idle & {*fitted.spare, *peers}
    # A sensor that arrived after the labels has not been judged, and may be the best of all.
    reserve |= idle - availability.sensors_of(fitted.judged[fitted.judged < len(owners)])
    ranked = np.argsort(-fitted.relevance, kind="stable")[: np.count_nonzero(fitted.relevance > 0)]
    bits = (fitted.relevance[ranked] / math.log(2)).tolist()
    tolerated = tolerates(skilled)
    shortfall = _shortfall(online.settings.tolerates, tolerated, len(members), skilled)
    relevance = dict(zip(map(registry.features.__getitem__, ranked.tolist()), bits, strict=True))
    unneeded = idle - reserve
    unused = names(reserve), names(unneeded), float(availability.traffic[list(unneeded)].sum())
    return Selection(online.time, task, tuple(members), tolerated, shortfall, relevance, *unused)


def expected_with_reason(ensemble: Ensemble, classes: Sequence[str]) -> ExpectedScore:
    """The score to expect once labels stop, with the reason for any figure that is missing."""
    expected = ensemble.expected(classes)
    few = [name for name, runs in expected.runs.items() if runs < MIN_RUNS]
    if not ensemble.members:
        reason = "there are no members to judge"
    elif not classes and expected.score is None:
        reason = f"too few runs to tell: a number needs {ENOUGH_RUNS} separate runs of labels"
    elif few:
        more = f" and {len(few) - MAX_NAMED} more" if len(few) > MAX_NAMED else ""
        reason = (
            f"too few runs to tell for {', '.join(few[:MAX_NAMED])}{more}: "
            f"a class needs {MIN_RUNS} separate runs of labels"
        )
    elif len(expected.runs) == 1:
        reason = "only one class has been taught"
    elif expected.score is None or None in expected.by_class.values():
        reason = "too few labelled frames have the features in use"
    else:
        return expected
    return replace(expected, reason=reason)


def _shortfall(wanted: int, tolerated: int, members: int, skilled: list[set[int]]) -> str | None:
    """Why fewer losses are tolerated than wanted. `skilled` has each useful member's sensors."""
    if tolerated >= wanted:
        return None
    if not members:
        why = "there are no members, for want of labels, of trusted readings or of room in a budget"
    elif not skilled:
        why = "no member beats guessing yet, so more labels or other sensors are needed"
    elif (useful := len(set().union(*skilled))) <= wanted:
        why = f"that takes {wanted + 1} useful sensors, and the members have {useful}"
    elif len(skilled) < members:
        why = "the members on the weaker sensors do not beat guessing"
    else:
        why = "members were lost"
    return f"tolerates {tolerated} where {wanted} was asked for: {why}"
