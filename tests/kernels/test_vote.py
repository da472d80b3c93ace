import numpy as np
import pytest

from iobt_edge.kernels.vote import add_numbers, add_probabilities, pick_winners, summarise

MEMBERS, ROWS, CLASSES = 6, 20, 3


@pytest.fixture
def votes():
    """Five answers by member and row, each member's weight, and each answer's share of its row."""
    rng = np.random.default_rng(4)
    answers = rng.integers(CLASSES, size=(MEMBERS, ROWS, 5)).astype(np.float32)
    answers[1:][rng.random((MEMBERS - 1, ROWS)) < 0.3] = np.nan
    weights = rng.random(MEMBERS)
    shares = weights[:, None, None] * ~np.isnan(answers)
    return answers, weights, shares / shares.sum(axis=(0, 2), keepdims=True)


def test_probabilities_are_a_weighted_average_over_the_members_that_answered(votes):
    answers, weights, shares = votes
    totals, voters = np.zeros((ROWS, CLASSES)), np.zeros(ROWS, np.int64)
    for trees, weight in zip(answers, weights, strict=True):
        outputs = summarise(trees, True, CLASSES)
        add_probabilities(outputs, weight, np.zeros(CLASSES, bool), 0 * totals, totals, voters)
    class_weights, found = np.array([1, 1.3, 1.1]), np.empty((2, ROWS))
    pick_winners(totals, class_weights, *found)

    expected = np.array([(shares * (answers == code)).sum(axis=(0, 2)) for code in range(CLASSES)])
    weighted = expected.T * class_weights
    np.testing.assert_allclose(found, [weighted.argmax(1), weighted.max(1) / weighted.sum(1)])
    assert voters.tolist() == shares.any(axis=2).sum(axis=0).tolist()


def test_numbers_have_the_mean_and_variance_of_all_the_weighted_answers(votes):
    answers, weights, shares = votes
    totals = np.zeros((ROWS, 3))
    for trees, weight in zip(answers, weights, strict=True):
        add_numbers(summarise(trees, False, 1), weight, totals, np.zeros(ROWS, np.int64))
    mean = np.nansum(shares * answers, axis=(0, 2))
    variance = np.nansum(shares * (answers - mean[:, None]) ** 2, axis=(0, 2))
    np.testing.assert_allclose(totals.T[1:], [mean, variance])


def test_a_number_that_all_members_give_comes_out_exactly():
    totals, answers = np.zeros((1, 3)), np.full((1, 5), 0.1, np.float32)
    for weight in 0.3, 0.7, 0.11:
        add_numbers(summarise(answers, False, 1), weight, totals, np.zeros(1, np.int64))
    assert totals[0, 1:].tolist() == [float(answers[0, 0]), 0]


def test_members_leave_a_class_that_they_never_saw_the_share_that_others_give_it():
    others, unseen = np.array([[0.5, 0, 0.5]]), np.array([False, False, True])
    totals, voters = others.copy(), np.ones(1, np.int64)
    for _ in range(3):
        add_probabilities(np.array([[0.0, 1, 0]]), 1.0, unseen, others, totals, voters)
    assert totals.tolist() == [[0.5, 1.5, 2]]
