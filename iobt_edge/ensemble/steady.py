"""A steady answer: the predicted class changes only on evidence. See kernels/steady.py."""

import numpy as np

from iobt_edge.kernels import Reals
from iobt_edge.kernels.steady import CLASS_RUNS, NO_CLASS, RUN, hold
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.kernels.vote import Votes
from iobt_edge.numeric import pad_columns


class SteadyClass:
    def __init__(self) -> None:
        self._classes, self._runs = np.zeros(MAX_CLASSES, CLASS_RUNS), np.zeros(4, RUN)
        self._runs["code"] = NO_CLASS
        self._width = 0  # the most classes in any vote, since a context may know only some

    def apply(
        self,
        votes: Votes,
        probabilities: Reals,
        run_lengths: Reals,
        least_frames: int,
        certain: float = np.inf,
    ) -> None:
        """Steady the answers of `votes`, in place.

        `run_lengths` has the usual length of each class's runs of labels. A vote with a share
        of `certain` or more is evidence enough by itself.
        """
        if probabilities.shape[1] != self._width:
            probabilities = pad_columns(probabilities, self._width, 0.0)
            self._width = probabilities.shape[1]
        hold(probabilities, run_lengths, self._classes, self._runs, certain, least_frames, votes)
