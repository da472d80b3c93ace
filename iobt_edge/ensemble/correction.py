"""Late labels correct a predicted number, and the correction fades when they stop."""

import numpy as np

from iobt_edge.kernels import Indices
from iobt_edge.kernels.correction import CORRECTION, INPUTS, PREDICTED, correct
from iobt_edge.kernels.vote import Votes
from iobt_edge.labels.examples import ExampleBatch


class Correction:
    def __init__(self, reach: int) -> None:
        """`reach` is how many frames back a label can go."""
        self._state, self._past = np.zeros(1, CORRECTION), np.zeros(reach + 1, PREDICTED)
        self._state["latest"] = self._past["seq"] = -1
        self._products, self._scratch = np.zeros((2, INPUTS, INPUTS + 1))
        self._weights = np.zeros(INPUTS)

    def apply(self, seqs: Indices, votes: Votes, examples: ExampleBatch) -> None:
        """Correct the votes on these frames, among which the examples arrive, in place."""
        regression = self._products, self._weights, self._scratch
        labels = examples.frames.seqs, examples.targets, examples.after
        correct(self._state, self._past, *regression, seqs, *labels, votes)
