"""Wrapper selection: searching for the subset on which a member scores best."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import islice

import numpy as np

from iobt_edge.ensemble.members.trees import TreeMember
from iobt_edge.ensemble.validation import ScoredMember
from iobt_edge.kernels import Reals
from iobt_edge.kernels.trees.layout import MAX_FEATURES
from iobt_edge.planning.dataset import Dataset
from iobt_edge.planning.information import information
from iobt_edge.planning.names import DEFAULT_SIZE
from iobt_edge.planning.search import FeatureSet, stepwise, tree
from iobt_edge.protocol import Criterion, Refusal
from iobt_edge.selection.criteria import choose, ranked

FRAMES = 1024  # that each subset is tried on
POOL = 128  # features that a forward search looks among
GROUP_SIZE = 8  # a larger group is represented by its best features


class Wrapper:
    """A selector that scores each subset by the cross-validated skill of a member on it."""

    def __init__(self, method: str, data: Dataset, seed: int) -> None:
        self.tried: dict[FeatureSet, float] = {}  # each subset's skill
        self._search = _SEARCHES[method]
        self._data, self._seed, self._known = data, seed, information(data, corrected=True)
        self._memory = data.remembered(FRAMES, seed)
        self._slots = self._memory.slots()
        self._weights: Reals = np.ones(len(data.features))

    def select(self, size: int | None, weights: Reals) -> list[int]:
        size = min(size or DEFAULT_SIZE, int(np.count_nonzero(weights)))
        if size >= MAX_FEATURES:
            raise Refusal("too_large", f"a wrapper chooses up to {MAX_FEATURES - 1} features")
        self._weights = weights
        if size == np.count_nonzero(weights):
            return self.pool(size)
        return sorted(self._search(self, size), key=lambda feature: -self._known.relevance[feature])

    def skill(self, subset: FeatureSet) -> float:
        """From 0 for guessing to 1. Frames that lack one of the features count as guessed."""
        if subset not in self.tried:
            rng = np.random.default_rng(self._seed)
            member = ScoredMember(TreeMember, tuple(sorted(subset)), self._memory, self._slots, rng)
            self.tried[subset] = member.skill * member.frames / len(self._slots)
        return self.tried[subset]

    def score(self, subset: FeatureSet) -> float:
        """Its skill, reduced a little for features that other subsets already have."""
        penalty = 1 - self._weights[list(subset)].mean()
        return float(self.skill(subset) - penalty * abs(self.skill(subset)))

    def bound(self, subset: FeatureSet) -> float:
        return self.score(subset) if len(subset) <= MAX_FEATURES else math.inf

    def pool(self, most: int) -> list[int]:
        """The allowed features, best first. If there are over `most`, those that JMI puts first."""
        if np.count_nonzero(self._weights) <= most:
            return list(ranked(self._known.relevance, self._weights))
        return list(islice(choose(Criterion.JMI, self._known, self._weights, most), most))

    def groups(self) -> list[FeatureSet]:
        """Each sensor's features, or with a window each of its groups."""
        data, groups = self._data, defaultdict(list)
        sensors = data.sensors
        for feature in ranked(self._known.relevance, self._weights):
            groups[sensors[feature], data.groups and data.groups[feature]].append(feature)
        return [FeatureSet(group[:GROUP_SIZE]) for group in islice(groups.values(), POOL)]


Search = Callable[[Wrapper, int], FeatureSet]


def _singles(features: list[int] | FeatureSet) -> list[FeatureSet]:
    return [FeatureSet({feature}) for feature in features]


def _forward(steps: tuple[int, ...], floating: bool = False) -> Search:
    return lambda wrapper, size: stepwise(
        wrapper.score, _singles(wrapper.pool(POOL)), FeatureSet(), size, steps, floating
    )


def _backward(floating: bool = False) -> Search:
    def search(wrapper: Wrapper, size: int) -> FeatureSet:
        pool = wrapper.pool(MAX_FEATURES)
        return stepwise(wrapper.score, _singles(pool), FeatureSet(pool), size, [-1], floating)

    return search


def _by_groups(wrapper: Wrapper, size: int) -> FeatureSet:
    """Whole groups until there are enough features, and then singly down to the size."""
    enough = min(size, MAX_FEATURES - GROUP_SIZE + 1)
    chosen = stepwise(wrapper.score, wrapper.groups(), FeatureSet(), enough, [+1])
    units = _singles(chosen if len(chosen) >= size else wrapper.pool(POOL))
    return stepwise(wrapper.score, units, chosen, size, [-1 if len(chosen) >= size else +1])


_SEARCHES: dict[str, Search] = {
    "sfs": _forward((+1,)),
    "sbs": _backward(),
    "sffs": _forward((+1,), floating=True),
    "sbfs": _backward(floating=True),
    "plus-l-minus-r": _forward((+1, +1, -1)),
    "branch-and-bound": lambda it, size: tree(it.score, it.pool(2**62), size, it.bound),
    "exhaustive": lambda it, size: tree(it.score, it.pool(2**62), size),
    "group-forward": _by_groups,
}
