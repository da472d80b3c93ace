"""Explaining a prediction by its members and features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from iobt_edge.ensemble.attribution import Attribution
from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.events import Explanation, Factor, Prediction, Vote
from iobt_edge.kernels import Readings, Reals


@dataclass(slots=True)
class VoteDetail:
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
