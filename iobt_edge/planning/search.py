"""The two searches behind every wrapper method: sequential, and branch and bound."""

import math
from collections.abc import Callable, Sequence

from iobt_edge.protocol import Refusal

FeatureSet = frozenset[int]
Objective = Callable[[FeatureSet], float]

MAX_SUBSETS = 50_000  # leaves of a search tree: about a minute's work


def stepwise(
    score: Objective,
    units: Sequence[FeatureSet],
    start: FeatureSet,
    size: int,
    steps: Sequence[int],
    floating: bool = False,
) -> FeatureSet:
    """From `start`, add (+1) and remove (-1) the best unit, cycling through `steps`.

    If `floating` (Pudil et al., 1994), it then steps the other way for as long as that beats the
    best subset of that size so far. It ends after the first round that reaches or passes `size`.
    """
    direction, chosen = 1 if sum(steps) > 0 else -1, start
    records: dict[int, float] = {}

    def best_step(step: int) -> FeatureSet | None:
        if step > 0:
            options = [chosen | unit for unit in units if not unit <= chosen]
        else:
            options = [chosen - unit for unit in units if unit < chosen]
        return max(options, key=score, default=None)

    while direction * (len(chosen) - size) < 0 and best_step(direction):
        for step in steps:
            if not (following := best_step(step)):
                break
            chosen = following
            records[len(chosen)] = max(score(chosen), records.get(len(chosen), -math.inf))
        while floating and (back := best_step(-direction)):
            if not score(back) > records.get(len(back), math.inf):
                break
            chosen, records[len(back)] = back, score(back)
    return chosen


def tree(
    score: Objective, features: Sequence[int], size: int, bound: Objective | None = None
) -> FeatureSet:
    """The best of all subsets of `size`. `features` are best first.

    A `bound` is at least the score of any subset of its argument. A score that never falls when a
    feature is added is its own bound.
    """
    if (leaves := math.comb(len(features), size)) > MAX_SUBSETS:
        raise Refusal(
            "too_large",
            f"there are about 10^{math.log10(leaves):.0f} subsets of {size} among {len(features)} "
            f"features, at about a millisecond each, and the limit is {MAX_SUBSETS:,}; "
            "lower --size, or use sffs",
        )
    best, best_score = FeatureSet(), -math.inf
    branches = [(FeatureSet(), 0)]  # what is chosen, and where the undecided features begin
    while branches:
        chosen, place = branches.pop()
        if len(chosen) == size or len(chosen) + len(features) - place == size:
            leaf = chosen if len(chosen) == size else chosen.union(features[place:])
            if score(leaf) > best_score:
                best, best_score = leaf, score(leaf)
        elif not (best and bound and bound(chosen.union(features[place:])) <= best_score):
            branches += [(chosen, place + 1), (chosen | {features[place]}, place + 1)]
    return best
