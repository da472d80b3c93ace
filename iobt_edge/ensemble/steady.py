"""A steady answer: the predicted class changes only on evidence. See kernels/steady.py."""

import numpy as np

from iobt_edge.kernels import Reals
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.steady import CLASS_RUNS, NO_CLASS, RUN, hold
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.kernels.vote import Votes, new_votes
from iobt_edge.numeric import pad_columns


class SteadyClass:
    def __init__(self) -> None:
        classes, runs = np.zeros(MAX_CLASSES, CLASS_RUNS), np.zeros(4, RUN)
        runs["code"] = NO_CLASS
        self._width = 0  # the most classes in any vote, since a context may know only some
        others = np.empty((0, 0)), np.empty(0), 0.0, 0, new_votes(0)
        self._hold = bind(hold, classes, runs, rest=others)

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
        self._hold(probabilities, run_lengths, certain, least_frames, votes)
