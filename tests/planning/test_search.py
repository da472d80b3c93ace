from itertools import combinations

import numpy as np
import pytest

from iobt_edge.planning.search import stepwise, tree
from iobt_edge.protocol import Refusal

SINGLES = [frozenset({feature}) for feature in range(5)]


def nested(subset):
    """0 is the best alone, but 1 and 2 together make it needless."""
    pair = {1, 2} <= subset
    return 10 * pair + 3 * (0 in subset and not pair) + len(subset & {1, 2}) + 0.5 * (3 in subset)


@pytest.mark.parametrize("seed", range(10))
def test_branch_and_bound_equals_exhaustive_on_a_monotone_score_and_tries_less(seed):
    rng, tried = np.random.default_rng(seed), set()
    covers = rng.random((12, 40)) * (rng.random((12, 40)) < np.linspace(0.6, 0.05, 12)[:, None])

    def score(subset):
        tried.add(subset)
        return covers[list(subset)].max(axis=0).sum()

    bounded, effort = tree(score, range(12), 5, bound=score), len(tried)
    best = max(map(frozenset, combinations(range(12), 5)), key=score)
    assert bounded == tree(score, range(12), 5) == best
    assert effort < 792 / 2


def test_too_many_subsets_are_refused_with_an_estimate():
    with pytest.raises(Refusal, match=r"about 10\^12 subsets of 8 among 128"):
        tree(len, range(128), 8)


def test_steps_back_escape_the_nesting_that_traps_a_forward_search():
    def search(size, *way):
        return stepwise(nested, SINGLES, frozenset(), size, *way)

    assert search(3, [+1]) == {0, 1, 2}
    assert search(3, [+1], True) == {1, 2, 3}
    assert search(2, [+1]) == {0, 1}
    assert search(2, [+1, +1, -1]) == {1, 2}
    assert stepwise(nested, SINGLES, frozenset(range(5)), 3, [-1]) == {1, 2, 3}


def test_a_search_ends_when_the_units_do():
    assert stepwise(len, SINGLES, frozenset(), 9, [+1, +1, -1]) == set(range(5))
