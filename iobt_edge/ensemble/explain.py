"""Turning votes into `Prediction` events, and explaining one by its members and features."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from iobt_edge.ensemble.attribution import Attribution
from iobt_edge.ensemble.voting import Ensemble, Votes
from iobt_edge.events import Explanation, Factor, Prediction, Vote
from iobt_edge.features.availability import Availability
from iobt_edge.features.frames import Frames
from iobt_edge.kernels import Readings, Reals

UNFAMILIAR = 0.5  # the familiarity below which a prediction says that its readings are unusual


class VoteDetail(NamedTuple):
    """What lay behind one prediction."""

    prediction: Prediction
    ensemble: Ensemble
    attribution: Attribution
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
        return Explanation(self.prediction, tuple(votes), *self._why(features, classes))

    def _why(
        self, features: Sequence[str], classes: Sequence[str]
    ) -> tuple[tuple[Factor, ...], str | None]:
        """The features that account for the prediction, and its rival if it is a class."""
        answer, frame = self.prediction.prediction, (self.ensemble, self.values, features)
        if answer is None or np.isnan(self.outputs).all():
            return (), None
        if not isinstance(answer, str):
            return self.attribution.for_number(*frame), None
        if answer not in classes:  # it has since been forgotten
            return (), None
        code, votes = classes.index(answer), self.ensemble.weights @ np.nan_to_num(self.outputs)
        if (rival := self.attribution.rival_of(code, self.values, votes)) is None:
            return (), None
        return self.attribution.for_class(*frame, code, rival), classes[rival]


def decode(outcomes: Reals, classes: Sequence[str]) -> list[Any]:
    """Classes by name or else numbers, and None for NaN."""
    answers: list[Any] = outcomes.tolist()
    if classes:
        answers = [classes[code] for code in np.fmax(outcomes, 0).astype(int).tolist()]
    for frame in np.flatnonzero(np.isnan(outcomes)).tolist():
        answers[frame] = None
    return answers


class Outcomes(NamedTuple):
    """These fields of `Prediction`, by frame."""

    prediction: list[Any]
    vote: list[Any]
    since: Iterable[float | None]


def predictions(
    task: str,
    frames: Frames,
    votes: Votes,
    outcomes: Outcomes,
    numeric: bool,
    availability: Availability,
    doubt: str | None,
    silence: str,
) -> list[Prediction]:
    """`silence` is the reason to give where no member could vote, and `doubt` elsewhere."""
    intervals: list[Any] = [None] * len(frames)
    if numeric:
        bounds = votes.outcomes - votes.margins, votes.outcomes + votes.margins
        intervals = list(zip(*(bound.tolist() for bound in bounds), strict=True))
    confidences, reasons = votes.confidences.tolist(), [doubt] * len(frames)
    for frame in np.flatnonzero(votes.familiarities < UNFAMILIAR).tolist():
        reasons[frame] = "the readings are unlike anything taught"
    for frame in np.flatnonzero(np.isnan(votes.outcomes)).tolist():
        confidences[frame], intervals[frame], reasons[frame] = 0.0, None, silence
    fields = zip(
        frames.times.tolist(),
        frames.seqs.tolist(),
        repeat(task),
        outcomes.prediction,
        confidences,
        intervals,
        votes.voters.tolist(),
        repeat(availability.distrusted),
        reasons,
        repeat(availability.quarantined),
        outcomes.vote,
        outcomes.since,
    )
    return list(map(tuple.__new__, repeat(Prediction), fields))  # avoids a Python call per frame
