import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from iobt_edge.ensemble.members.trees import TreeMember
from iobt_edge.ensemble.validation import ScoredMember
from iobt_edge.planning.dataset import Dataset
from tests.support.toys.centroid import CentroidMember


@pytest.fixture
def memory():
    """Column 0 follows the class loosely, column 1 is noise, and column 2 is always missing."""
    rng = np.random.default_rng(0)
    targets = rng.choice(3, 600, p=[0.7, 0.2, 0.1]).astype(np.float32)
    values = np.column_stack([rng.normal(targets, 0.4), rng.random(600), np.full(600, np.nan)])
    return Dataset("abc", values.astype(np.float32), targets, "xyz").remembered(1024, 0)


def scored(kind, subset, memory, seed=0):
    return ScoredMember(kind, subset, memory, memory.slots(), np.random.default_rng(seed))


def test_skill_is_balanced_accuracy_adjusted_for_chance(memory):
    member = scored(TreeMember, (0,), memory)
    expected = balanced_accuracy_score(memory.targets[:600], member.held_out[:600], adjusted=True)
    assert member.skill == pytest.approx(expected)
    assert member.beats_guessing


def test_neither_noise_nor_a_column_with_no_readings_beats_guessing(memory):
    noise, empty = scored(CentroidMember, (1,), memory), scored(CentroidMember, (0, 2), memory)
    assert (noise.frames, empty.frames) == (600, 0)
    assert not noise.beats_guessing
    assert not empty.beats_guessing


def test_members_are_given_the_same_folds_whatever_their_kind_subset_and_seed(memory):
    given = []
    for seed, kind in enumerate([TreeMember, CentroidMember]):

        class Recorded(kind):
            def fit(self, values, targets, slots, folds):
                given.append(folds)
                return super().fit(values, targets, slots, folds)

        scored(Recorded, (seed,), memory, seed)
    np.testing.assert_array_equal(*given)
