"""What labels tell the site, whichever task they were for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, widened
from iobt_edge.kernels.reference import TESTIMONY
from iobt_edge.kernels.splits import MAX_CLASSES
from iobt_edge.memory.lessons import Lessons
from iobt_edge.trust.peers import no_testimony

YOUTH = 64  # lessons for which a class is new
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
        self._lessons = np.zeros((len(numeric), MAX_CLASSES), np.int64)  # by task and class

    def last_news(self, task: int, lessons: Lessons) -> int:
        """The frame after which the last lesson of a class that is still new arrives, or -1."""
        return int(lessons.after[news[-1]]) if (news := self._news(task, lessons)) else -1

    def recount(self, task: int, class_sizes: Indices) -> None:
        self._lessons[task] = widened(class_sizes, MAX_CLASSES, 0)
        self.precedents = [precedent for precedent in self.precedents if precedent.task != task]

    def file(self, task: int, lessons: Lessons) -> None:
        """Keep the precedents among lessons that have arrived."""
        frames = lessons.frames
        for place in self._news(task, lessons):
            target = int(lessons.targets[place])
            earlier = self._lessons[task, target]
            self._lessons[task, target] += 1
            if earlier < STRIDE or earlier % STRIDE == 0:
                seq, time, row = frames.seqs[place], frames.times[place], frames.values[place]
                self.precedents.append(Precedent(int(seq), time, row.copy(), task, float(target)))

    def _news(self, task: int, lessons: Lessons) -> list[int]:
        """The places of the lessons that would be among the first of their class."""
        if self._numeric[task]:
            return []
        codes, counts, news = lessons.targets.astype(np.int64), self._lessons[task], []
        for code in set(codes[counts[codes] < YOUTH].tolist()):
            news += np.flatnonzero(codes == code)[: YOUTH - counts[code]].tolist()
        return sorted(news)


def _testimony_of(lessons: Lessons) -> NDArray[Any]:
    testimony = np.empty(len(lessons), TESTIMONY)
    testimony["target"], testimony["about"] = lessons.targets, lessons.frames.seqs
    testimony["arrived"] = lessons.after
    return testimony


def testimony_by_frame(lessons: Sequence[Lessons], first: int, frames: int) -> NDArray[Any]:
    """By frame and task, the label that arrives after it."""
    testimony = no_testimony(frames, len(lessons))
    for task, own in enumerate(lessons):
        testimony[own.after - first, task] = _testimony_of(own)
    return testimony
