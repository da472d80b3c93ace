"""A bounded, even sample of the labels that sensors supply, until a batch of them is saved."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from iobt_edge.journal import Contradicted, Erased, Taught

ROW_BYTES = 100  # that a lesson takes beside its readings


def weight(taught: Taught) -> int:
    """Roughly the bytes that these lessons take."""
    return taught.values.nbytes + ROW_BYTES * len(taught)


class Sampler:
    """A reservoir for each task and class. Room is made in the largest."""

    def __init__(self, room: float) -> None:
        """`room` is in bytes. One lesson of each class is held even if it needs more."""
        self._room, self._used = room, 0
        self._held: dict[Hashable, list[Taught]] = defaultdict(list)
        self._offered: Counter[Hashable] = Counter()
        self._dice = random.Random(0)

    def __bool__(self) -> bool:
        return self._used > 0

    def offer(self, taught: Taught) -> None:
        for row, label in enumerate(taught.lessons["label"]):
            group, lesson = (taught.task, isinstance(label, str) and label), taught[np.array([row])]
            own = self._held[group]
            own.append(lesson)
            self._offered[group] += 1
            self._used += weight(lesson)
            while self._used > self._room and len(largest := max(self._held.values(), key=len)) > 1:
                place = self._dice.randrange(len(largest) - 1)
                stays = self._dice.randrange(self._offered[group]) < len(own) - 1
                self._used -= weight(largest.pop(-1 if largest is own and not stays else place))

    def amend(self, entry: Contradicted | Erased) -> None:
        """Do to the sample what an entry does to the journal."""
        for own in self._held.values():
            if isinstance(entry, Erased):
                own[:] = [_without(lesson, set(entry.features)) for lesson in own]
            else:
                own[:] = [lesson for lesson in own if not _covers(entry, lesson)]
        self._used = sum(weight(lesson) for own in self._held.values() for lesson in own)

    def take(self) -> list[Taught]:
        batch = [lesson for own in self._held.values() for lesson in own]
        self._held.clear()
        self._offered.clear()
        self._used = 0
        return sorted(batch, key=lambda lesson: (lesson.task, lesson.lessons["seq"][0]))


def _covers(entry: Contradicted, lesson: Taught) -> bool:
    return bool(entry.task == lesson.task and entry.first <= lesson.lessons["seq"][0] <= entry.last)


def _without(lesson: Taught, erased: set[str]) -> Taught:
    if erased.isdisjoint(lesson.features):
        return lesson
    return replace(lesson, features=[name * (name not in erased) for name in lesson.features])
