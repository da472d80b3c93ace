"""A bounded, even sample of the labels that sensors supply, until a batch of them is saved."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from iobt_edge.journal import Contradicted, Erased, Examples

ROW_BYTES = 100  # that an example takes beside its readings


def weight(taught: Examples) -> int:
    """Roughly the bytes that these examples take."""
    return taught.values.nbytes + ROW_BYTES * len(taught)


class Sampler:
    """A reservoir for each task and class. Room is made in the largest."""

    def __init__(self, room: float) -> None:
        """`room` is in bytes. One example of each class is held even if it needs more."""
        self._room, self._used = room, 0
        self._held: dict[Hashable, list[Examples]] = defaultdict(list)
        self._offered: Counter[Hashable] = Counter()
        self._dice = random.Random(0)

    def __bool__(self) -> bool:
        return self._used > 0

    def offer(self, taught: Examples) -> None:
        for row, label in enumerate(taught.examples["label"]):
            group, example = (
                (taught.task, isinstance(label, str) and label),
                taught[np.array([row])],
            )
            own = self._held[group]
            own.append(example)
            self._offered[group] += 1
            self._used += weight(example)
            while self._used > self._room and len(largest := max(self._held.values(), key=len)) > 1:
                place = self._dice.randrange(len(largest) - 1)
                stays = self._dice.randrange(self._offered[group]) < len(own) - 1
                self._used -= weight(largest.pop(-1 if largest is own and not stays else place))

    def amend(self, entry: Contradicted | Erased) -> None:
        """Do to the sample what an entry does to the journal."""
        for own in self._held.values():
            if isinstance(entry, Erased):
                own[:] = [_without(example, set(entry.features)) for example in own]
            else:
                own[:] = [example for example in own if not _covers(entry, example)]
        self._used = sum(weight(example) for own in self._held.values() for example in own)

    def take(self) -> list[Examples]:
        batch = [example for own in self._held.values() for example in own]
        self._held.clear()
        self._offered.clear()
        self._used = 0
        return sorted(batch, key=lambda example: (example.task, example.examples["seq"][0]))


def _covers(entry: Contradicted, example: Examples) -> bool:
    return bool(
        entry.task == example.task and entry.first <= example.examples["seq"][0] <= entry.last
    )


def _without(example: Examples, erased: set[str]) -> Examples:
    if erased.isdisjoint(example.features):
        return example
    return replace(example, features=[name * (name not in erased) for name in example.features])
