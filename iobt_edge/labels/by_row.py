"""A recording's labels, each of which arrives with one row and is about that or an earlier one."""

from collections.abc import Mapping

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.history import History
from iobt_edge.kernels import Indices, Readings
from iobt_edge.labels.examples import NO_EXAMPLES, ExampleBatch


class RowLabels:
    """For the rows that are about to become history's next frames."""

    def __init__(self, targets: Mapping[str, Readings], delays: Indices, history: History) -> None:
        """Both are by row. A task's target is NaN where no label arrives."""
        self._targets, self._delays = targets, delays
        self._history, self._first_seq = history, history.next_seq
        self.arriving = np.zeros(len(delays), np.bool_)  # by row, for any task
        for column in targets.values():
            self.arriving |= ~np.isnan(column)

    def examples_among(self, task: str, frames: Frames) -> ExampleBatch:
        if task not in self._targets:
            return NO_EXAMPLES
        rows = frames.seqs - self._first_seq
        targets, about = self._targets[task][rows], frames.seqs - self._delays[rows]
        given = ~np.isnan(targets) & (about >= self._history.first_seq)
        return ExampleBatch(self._history.at(about[given]), targets[given], frames.seqs[given])
