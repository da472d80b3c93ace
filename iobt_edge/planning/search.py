"""Searching for the subset with the best score. Each wrapper is a setting of one of these two."""

import math
from collections.abc import Callable, Sequence

from iobt_edge.protocol import Refusal

Subset = frozenset[int]
Score = Callable[[Subset], float]

MAX_SUBSETS = 50_000  # that a tree may have for leaves: about a minute's work


def stepwise(
    score: Score,
    units: Sequence[Subset],
    start: Subset,
    size: int,
    steps: Sequence[int],
    floating: bool = False,
) -> Subset:
    """From `start`, add (+1) and remove (-1) the best unit by turns of `steps`, towards `size`.

    If `floating`, each step is followed by steps the other way for as long as they beat the best
    subset of that size so far. It ends after the first round that reaches or passes `size`.
    """
    way, chosen = 1 if sum(steps) > 0 else -1, start
    records: dict[int, float] = {}

    def best_step(step: int) -> Subset | None:
        if step > 0:
            options = [chosen | unit for unit in units if not unit <= chosen]
        else:
            options = [chosen - unit for unit in units if unit < chosen]
        return max(options, key=score, default=None)

    while way * (len(chosen) - size) < 0 and best_step(way):
        for step in steps:
            if not (following := best_step(step)):
                break
            chosen = following
            records[len(chosen)] = max(score(chosen), records.get(len(chosen), -math.inf))
        while floating and (back := best_step(-way)):
            if not score(back) > records.get(len(back), math.inf):
                break
            chosen, records[len(back)] = back, score(back)
    return chosen


def tree(score: Score, features: Sequence[int], size: int, bound: Score | None = None) -> Subset:
    """The best of all subsets of `size`. `features` are best first.

    A `bound` is at least the score of any part of its subset. A score that never falls when a
    feature is added is its own bound.
    """
    if (leaves := math.comb(len(features), size)) > MAX_SUBSETS:
        raise Refusal(
            "too_large",
            f"there are about 10^{math.log10(leaves):.0f} subsets of {size} among {len(features)} "
            f"features, at about a millisecond each, and the limit is {MAX_SUBSETS:,}; "
            "lower --size, or use sffs",
        )
    best, most = Subset(), -math.inf
    branches = [(Subset(), 0)]  # what is chosen, and where the undecided features begin
    while branches:
        chosen, place = branches.pop()
        if len(chosen) == size or len(chosen) + len(features) - place == size:
            leaf = chosen if len(chosen) == size else chosen.union(features[place:])
            best, most = (leaf, score(leaf)) if score(leaf) > most else (best, most)
        elif not (best and bound and bound(chosen.union(features[place:])) <= most):
            branches += [(chosen, place + 1), (chosen | {features[place]}, place + 1)]
    return best
