from itertools import combinations

import numpy as np
import pytest

from iobt_edge.selection.subsets import Candidates, diverse_subsets, tolerates
from iobt_edge.settings import TaskSettings


def candidates(relevance, redundancy, sensors):
    size = len(relevance)
    given = map(np.array, (sensors, relevance, redundancy))
    ones = np.ones(size)
    return Candidates(np.arange(size), *given, ones, ones > 0, np.zeros((size, size)), ones, 1.0)


def survives_any(members, sensors, losses):
    return all(
        any(member.isdisjoint(lost) for member in members) for lost in combinations(sensors, losses)
    )


def test_tolerates_equals_brute_force():
    rng = np.random.default_rng(0)
    seen = set()
    for _ in range(300):
        sensors = range(rng.integers(3, 10))
        members = [
            set(rng.choice(sensors, rng.integers(1, 4)).tolist())
            for _ in range(rng.integers(1, 11))
        ]
        expected = max(d for d in sensors if survives_any(members, sensors, d))
        assert tolerates(members) == expected
        seen.add(expected)
    assert seen >= {0, 1, 2, 3, 4}


def test_no_members_tolerate_nothing():
    assert tolerates([]) == 0


@pytest.mark.parametrize("seed", range(30))
def test_subsets_keep_their_limits_and_tolerate_what_was_asked(seed):
    rng = np.random.default_rng(seed)
    sensors = rng.integers(rng.integers(2, 12), size=30)
    relevance = rng.random(30) ** 4 + 1e-3
    overlap = rng.uniform(-0.2, 0.5, (30, 30))
    redundancy = np.minimum.outer(relevance, relevance) * (overlap + overlap.T)
    settings = TaskSettings(
        members=rng.integers(4, 12),
        features_per_member=rng.integers(1, 9),
        sensors_per_member=rng.integers(1, 6),
        tolerates=rng.integers(4),
    )
    subsets = diverse_subsets(candidates(relevance, redundancy, sensors), settings)
    used = [set(sensors[list(subset)]) for subset in subsets]
    assert len(subsets) == settings.members
    assert max(map(len, subsets)) <= settings.features_per_member
    assert max(map(len, used)) <= settings.sensors_per_member
    assert tolerates(used) >= min(max(settings.tolerates, 1), len(set(sensors)) - 1)


def test_a_weaker_feature_with_something_new_is_admitted_before_a_copy():
    pool = candidates([1.0, 0.99, 0.3], [[0, 0.99, 0], [0.99, 0, 0], [0, 0, 0]], [0, 1, 2])
    assert set(pool.choose(np.ones(3), TaskSettings(features_per_member=2))) == {0, 2}


def test_the_most_relevant_feature_is_eliminated_for_a_pair_that_tells_more():
    pool = candidates([0.5, 0.4, 0.4], [[0, 0.3, 0.3], [0.3, 0, -0.2], [0.3, -0.2, 0]], [0, 1, 2])
    assert set(pool.choose(np.ones(3), TaskSettings(features_per_member=2))) == {1, 2}
