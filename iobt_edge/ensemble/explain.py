"""Turning votes into `Prediction` events, and explaining one member by member."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from iobt_edge.ensemble.voting import Ensemble, Votes
from iobt_edge.events import Explanation, Prediction, Vote
from iobt_edge.features.availability import Availability
from iobt_edge.features.frames import Frames
from iobt_edge.kernels import Readings, Reals

UNFAMILIAR = 0.5  # the familiarity below which a prediction says that its readings are unusual


class VoteDetail(NamedTuple):
    """What lay behind one prediction."""

    prediction: Prediction
    ensemble: Ensemble
    values: Readings  # by column
    outputs: Reals  # by member: class probabilities, or a number and its spread

    def explain(self, features: Sequence[str], classes: Sequence[str]) -> Explanation:
        members, weights, votes = self.ensemble.members, self.ensemble.shares(), []
        for member, weight, output in zip(members, weights, self.outputs.tolist(), strict=True):
            vote: str | float | None = None
            if not math.isnan(output[0]):
                vote = classes[output.index(max(output))] if classes else output[0]
            readings = {features[column]: float(self.values[column]) for column in member.subset}
            votes.append(Vote(vote, weight, readings))
        return Explanation(self.prediction, tuple(votes))


def predictions(
    task: str,
    frames: Frames,
    votes: Votes,
    own: Reals,
    classes: Sequence[str],
    availability: Availability,
    doubt: str | None,
    silence: str,
) -> list[Prediction]:
    """`silence` is the reason to give where no member could vote, and `doubt` elsewhere."""
    outcomes: list[Any] = votes.outcomes.tolist()
    own_outcomes: list[Any] = own.tolist()
    intervals: list[Any] = [None] * len(frames)
    silent = np.flatnonzero(np.isnan(votes.outcomes)).tolist()
    if classes:
        outcomes = [classes[code] for code in np.fmax(votes.outcomes, 0).astype(int).tolist()]
        own_outcomes = [classes[code] for code in np.fmax(own, 0).astype(int).tolist()]
    else:
        bounds = votes.outcomes - votes.margins, votes.outcomes + votes.margins
        intervals = list(zip(*(bound.tolist() for bound in bounds), strict=True))
    confidences, reasons = votes.confidences.tolist(), [doubt] * len(frames)
    for frame in np.flatnonzero(votes.familiarities < UNFAMILIAR).tolist():
        reasons[frame] = "the readings are unlike anything taught"
    for frame in silent:
        outcomes[frame], confidences[frame], intervals[frame] = None, 0.0, None
        reasons[frame], own_outcomes[frame] = silence, None
    fields = zip(
        frames.times.tolist(),
        frames.seqs.tolist(),
        repeat(task),
        outcomes,
        confidences,
        intervals,
        votes.voters.tolist(),
        repeat(availability.distrusted),
        reasons,
        repeat(availability.quarantined),
        own_outcomes,
        repeat(None),
    )
    return list(map(tuple.__new__, repeat(Prediction), fields))  # avoids a Python call per frame
