import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from iobt_edge.replay.metrics import BalancedAccuracy, RSquared


def scored(score, labels, predictions):
    half = len(labels) // 2
    score.add(labels[:half], predictions[:half])
    score.add(labels[half:], predictions[half:])
    return score.value()


def test_balanced_accuracy_equals_scikit_learns():
    labels, guesses = np.random.default_rng(0).choice(list("abc"), (2, 500), p=[0.8, 0.15, 0.05])
    expected = balanced_accuracy_score(labels, guesses)
    assert scored(BalancedAccuracy(), labels, guesses) == pytest.approx(expected)


def test_no_prediction_is_a_wrong_class():
    assert scored(BalancedAccuracy(), "aab", ["a", None, "b"]) == 0.75


def test_r_squared_equals_scikit_learns_around_a_large_mean():
    rng = np.random.default_rng(0)
    labels = 1e9 + rng.normal(size=500)
    guesses = labels + rng.normal(scale=0.5, size=500)
    assert scored(RSquared(), labels, guesses) == pytest.approx(r2_score(labels, guesses))


def test_no_prediction_counts_as_the_mean_of_the_labels():
    expected = r2_score([1, 2, 9], [4, 4, 8])
    assert scored(RSquared(), [1, 2, 9], [None, None, 8]) == pytest.approx(expected)


def test_there_is_no_score_without_labels_or_without_variance():
    assert BalancedAccuracy().value() is None
    assert RSquared().value() is None
    assert scored(RSquared(), [0.1] * 3, [0.2] * 3) is None
