"""A steady answer: the predicted class changes only on evidence. See kernels/steady.py."""

import numpy as np

from iobt_edge.kernels import Reals
from iobt_edge.kernels.steady import CLASS_RUNS, NO_CLASS, RUN, hold
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.numeric import pad_columns


class SteadyClass:
    def __init__(self) -> None:
        self._classes, self._runs = np.zeros(MAX_CLASSES, CLASS_RUNS), np.zeros(4, RUN)
        self._runs["code"] = NO_CLASS
        self._width = 0  # the most classes in any vote, since a context may know only some

    def apply(
        self, probabilities: Reals, run_lengths: Reals, least_frames: int, certain: float = np.inf
    ) -> tuple[Reals, Reals]:
        """By frame, the class's code or NaN, and its share of the averaged vote.

        `run_lengths` has the usual length of each class's runs of labels. A vote with a share
        of `certain` or more is evidence enough by itself.
        """
        self._classes["taught"][: len(run_lengths)] = run_lengths
        self._width = max(self._width, probabilities.shape[1])
        probabilities = pad_columns(probabilities, self._width, 0.0)
        codes, shares = np.empty(len(probabilities), np.int64), np.empty(len(probabilities))
        hold(probabilities, self._classes, self._runs, certain, least_frames, codes, shares)
        return np.where(codes == NO_CLASS, np.nan, codes), shares
