"""Selectors that try subsets on our own member."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import islice

import numpy as np

from iobt_edge.ensemble.members.trees import MAX_FEATURES, Member
from iobt_edge.kernels import Reals
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.information import information
from iobt_edge.planning.search import Subset, stepwise, tree
from iobt_edge.protocol import Criterion, Refusal
from iobt_edge.selection.criteria import choose, ranked

FRAMES = 1024  # that each subset is tried on
POOL = 128  # features that a forward search looks among
GROUP_SIZE = 8  # a larger group is stood for by its best features


class Trials:
    """Scores subsets by a member's skill on blocks of time that its trees did not see."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self.scores: dict[Subset, float] = {}
        self._data, self._seed, self._known = data, seed, information(data, corrected=True)
        self._memory = data.remembered(FRAMES, seed)
        self._slots = self._memory.slots()
        self._favour: Reals = np.ones(len(data.features))

    def run(self, search: "Search", size: int, favour: Reals) -> list[int]:
        if size >= MAX_FEATURES:
            raise Refusal("too_large", f"a wrapper chooses up to {MAX_FEATURES - 1} features")
        self._favour = favour
        if size == np.count_nonzero(favour):
            return self.pool(size)
        return sorted(search(self, size), key=lambda feature: -self._known.relevance[feature])

    def skill(self, subset: Subset) -> float:
        """From 0 for guessing to 1. Frames that lack one of the features count as guessed."""
        if subset not in self.scores:
            rng = np.random.default_rng(self._seed)
            member = Member(tuple(sorted(subset)), self._memory, self._slots, rng)
            self.scores[subset] = member.skill * member.frames / len(self._slots)
        return self.scores[subset]

    def score(self, subset: Subset) -> float:
        """Its skill, less a little for features that other subsets already have."""
        disfavour = 1 - self._favour[list(subset)].mean()
        return float(self.skill(subset) - disfavour * abs(self.skill(subset)))

    def bound(self, subset: Subset) -> float:
        return self.score(subset) if len(subset) <= MAX_FEATURES else math.inf

    def pool(self, most: int) -> list[int]:
        """The features that are allowed, best first; of too many, those that JMI puts first."""
        if np.count_nonzero(self._favour) <= most:
            return list(ranked(self._known.relevance, self._favour))
        return list(islice(choose(Criterion.JMI, self._known, self._favour, most), most))

    def groups(self) -> list[Subset]:
        """Each sensor's features, or with a window each of its groups."""
        data, groups = self._data, defaultdict(list)
        sensors = data.sensors
        for feature in ranked(self._known.relevance, self._favour):
            groups[sensors[feature], data.groups and data.groups[feature]].append(feature)
        return [Subset(own[:GROUP_SIZE]) for own in islice(groups.values(), POOL)]


Search = Callable[[Trials, int], Subset]


def _singles(features: list[int] | Subset) -> list[Subset]:
    return [Subset({feature}) for feature in features]


def _forward(steps: tuple[int, ...], floating: bool = False) -> Search:
    return lambda trials, size: stepwise(
        trials.score, _singles(trials.pool(POOL)), Subset(), size, steps, floating
    )


def _backward(floating: bool = False) -> Search:
    def search(trials: Trials, size: int) -> Subset:
        pool = trials.pool(MAX_FEATURES)
        return stepwise(trials.score, _singles(pool), Subset(pool), size, [-1], floating)

    return search


def _by_groups(trials: Trials, size: int) -> Subset:
    """Whole groups until there are enough features, and then singly down to the size."""
    enough = min(size, MAX_FEATURES - GROUP_SIZE + 1)
    chosen = stepwise(trials.score, trials.groups(), Subset(), enough, [+1])
    units = _singles(chosen if len(chosen) >= size else trials.pool(POOL))
    return stepwise(trials.score, units, chosen, size, [-1 if len(chosen) >= size else +1])


WRAPPERS: dict[str, Search] = {
    "sfs": _forward((+1,)),
    "sbs": _backward(),
    "sffs": _forward((+1,), floating=True),
    "sbfs": _backward(floating=True),
    "plus-l-minus-r": _forward((+1, +1, -1)),
    "branch-and-bound": lambda it, size: tree(it.score, it.pool(2**62), size, it.bound),
    "exhaustive": lambda it, size: tree(it.score, it.pool(2**62), size),
    "group-forward": _by_groups,
}
