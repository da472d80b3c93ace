"""From votes to the events that report them."""

import math
from collections.abc import Sequence
from statistics import fmean, mode
from typing import NamedTuple

from iobt_edge.ensemble.ensemble import Ensemble, Votes
from iobt_edge.events import Explanation, Prediction, Vote
from iobt_edge.kernels import Readings
from iobt_edge.sensing.frames import Frames

UNFAMILIAR = 0.5


class Ballot(NamedTuple):
    """What lay behind one prediction."""

    prediction: Prediction
    ensemble: Ensemble
    values: Readings  # by column
    answers: Readings  # by member and tree

    def explain(self, features: Sequence[str], classes: Sequence[str]) -> Explanation:
        weights, votes = self.ensemble.weights, []
        for member, weight, trees in zip(
            self.ensemble.members,
            weights / (weights.sum() or 1),
            self.answers.tolist(),
            strict=True,
        ):
            vote: str | float | None = None
            if not math.isnan(trees[0]):
                vote = classes[int(mode(trees))] if classes else fmean(trees)
            readings = {features[column]: float(self.values[column]) for column in member.subset}
            votes.append(Vote(vote, float(weight), readings))
        return Explanation(self.prediction, tuple(votes))


def predictions(
    task: str,
    frames: Frames,
    votes: Votes,
    classes: Sequence[str],
    distrusted: tuple[str, ...],
    doubt: str | None,
    silence: str,
) -> list[Prediction]:
    """`silence` is the reason to give where no member could vote, and `doubt` elsewhere."""
    made = []
    for time, seq, outcome, confidence, margin, familiarity, members in zip(
        *(part.tolist() for part in (frames.times, frames.seqs, *votes[:-1])), strict=True
    ):
        interval, reason = None, doubt
        if math.isnan(outcome):
            outcome, confidence, reason = None, 0.0, silence
        else:
            if familiarity < UNFAMILIAR:
                reason = "the readings are unlike anything taught"
            if classes:
                outcome = classes[int(outcome)]
            else:
                interval = outcome - margin, outcome + margin
        made.append(
            Prediction(time, seq, task, outcome, confidence, interval, members, distrusted, reason)
        )
    return made
