"""What labels tell the site, whichever task they were for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.trees.split import MAX_CLASSES
from iobt_edge.kernels.trust.reference import TESTIMONY
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.numeric import pad_columns
from iobt_edge.trust.peer.detector import no_testimony

YOUTH = 64  # examples for which a class is new
STRIDE = 4  # one in this many of them is a precedent, after the first few


class Precedent(NamedTuple):
    """An early frame of a new class. However strange it is, it is news and no fault."""

    seq: int
    time: float
    row: Readings
    task: int
    target: float


class Clerk:
    def __init__(self, numeric: Mask) -> None:
        self.precedents: list[Precedent] = []
        self._numeric = numeric
        self._examples = np.zeros((len(numeric), MAX_CLASSES), np.int64)  # by task and class

    def last_news(self, task: int, examples: ExampleBatch) -> int:
        """The frame after which the last example of a class that is still new arrives, or -1."""
        return int(examples.after[news[-1]]) if (news := self._news(task, examples)) else -1

    def recount(self, task: int, class_sizes: Indices) -> None:
        self._examples[task] = pad_columns(class_sizes, MAX_CLASSES, 0)
        self.precedents = [precedent for precedent in self.precedents if precedent.task != task]

    def file(self, task: int, examples: ExampleBatch) -> None:
        """Keep the precedents among examples that have arrived."""
        frames = examples.frames
        for place in self._news(task, examples):
            target = int(examples.targets[place])
            earlier = self._examples[task, target]
            self._examples[task, target] += 1
            if earlier < STRIDE or earlier % STRIDE == 0:
                seq, time, row = frames.seqs[place], frames.times[place], frames.values[place]
                self.precedents.append(Precedent(int(seq), time, row.copy(), task, float(target)))

    def _news(self, task: int, examples: ExampleBatch) -> list[int]:
        """The places of the examples that would be among the first of their class."""
        if self._numeric[task]:
            return []
        codes, counts, news = examples.targets.astype(np.int64), self._examples[task], []
        for code in set(codes[counts[codes] < YOUTH].tolist()):
            news += np.flatnonzero(codes == code)[: YOUTH - counts[code]].tolist()
        return sorted(news)


def _testimony_of(examples: ExampleBatch) -> NDArray[Any]:
    testimony = np.empty(len(examples), TESTIMONY)
    testimony["target"], testimony["about"] = examples.targets, examples.frames.seqs
    testimony["arrived"] = examples.after
    return testimony


def testimony_by_frame(examples: Sequence[ExampleBatch], first: int, frames: int) -> NDArray[Any]:
    """By frame and task, the label that arrives after it."""
    testimony = no_testimony(frames, len(examples))
    for task, own in enumerate(examples):
        testimony[own.after - first, task] = _testimony_of(own)
    return testimony
