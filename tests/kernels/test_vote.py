import numpy as np
import pytest

from iobt_edge.ensemble.tally import ClassAverage, NumberAverage
from iobt_edge.kernels.vote import EVIDENCE, OUTCOME, VOTERS, summarise

MEMBERS, ROWS, CLASSES = 6, 20, 3


def outputs_of(answers, classification, classes):
    outputs = np.empty((answers.shape[1], len(answers), classes if classification else 2))
    summarise(answers.swapaxes(0, 1).copy(), classification, outputs)
    return outputs


@pytest.fixture
def votes():
    """Five answers by member and row, each member's weight, and each answer's share of its row."""
    rng = np.random.default_rng(4)
    answers = rng.integers(CLASSES, size=(MEMBERS, ROWS, 5)).astype(np.float32)
    answers[1:][rng.random((MEMBERS - 1, ROWS)) < 0.3] = np.nan
    weights = rng.random(MEMBERS)
    shares = weights[:, None, None] * ~np.isnan(answers)
    return answers, weights, shares / shares.sum(axis=(0, 2), keepdims=True)


def tallied(average, outputs):
    tally = average.new_tally(len(outputs))
    tally.outputs[:] = outputs
    tally.count()
    tally.count()  # as for the next frame, which must find no trace of this one
    return tally


def test_probabilities_are_a_weighted_average_over_the_members_that_answered(votes):
    answers, weights, shares = votes
    class_weights, unseen = np.array([1, 1.3, 1.1]), np.zeros((MEMBERS, CLASSES), bool)
    tally = tallied(
        ClassAverage(weights, unseen, class_weights), outputs_of(answers, True, CLASSES)
    )

    expected = np.array([(shares * (answers == code)).sum(axis=(0, 2)) for code in range(CLASSES)])
    weighted = expected.T * class_weights
    np.testing.assert_allclose(tally.probabilities, weighted / weighted.sum(1, keepdims=True))
    np.testing.assert_allclose(tally.votes[:, EVIDENCE], weighted.max(1) / weighted.sum(1))
    assert tally.votes[:, OUTCOME].tolist() == weighted.argmax(1).tolist()
    assert tally.votes[:, VOTERS].tolist() == shares.any(axis=2).sum(axis=0).tolist()


def numbers(answers, weights, linear=0):
    """The first `linear` members are so, and the labels ranged from 0 to 2."""
    average = NumberAverage(np.array(weights), np.arange(len(weights)) < linear, 0.0, 2.0)
    return tallied(average, outputs_of(np.array(answers, np.float32), False, 1)).votes


def test_numbers_have_the_mean_and_variance_of_all_the_weighted_answers(votes):
    answers, weights, shares = votes
    found = numbers(answers, weights, linear=2)
    mean = np.nansum(shares * answers, axis=(0, 2))
    variance = np.nansum(shares * (answers - mean[:, None]) ** 2, axis=(0, 2))
    np.testing.assert_allclose([found[:, OUTCOME], found[:, EVIDENCE] ** 2], [mean, variance])


def test_a_number_that_all_members_give_comes_out_exactly():
    found = numbers(np.full((3, 1, 5), 0.1), [0.3, 0.7, 0.11])
    assert found[0, [OUTCOME, EVIDENCE]].tolist() == [float(np.float32(0.1)), 0]


def test_beyond_the_taught_range_trees_follow_linear_members_that_have_half_of_the_vote():
    assert numbers([[[5]], [[2]]], [0.5, 0.5], linear=1)[:, OUTCOME].tolist() == [5]


def test_a_row_that_no_member_answers_has_no_outcome():
    silent, unseen = np.full((2, 1, 5), np.nan, np.float32), np.zeros((2, CLASSES), bool)
    tally = tallied(
        ClassAverage(np.ones(2), unseen, np.ones(CLASSES)), outputs_of(silent, True, CLASSES)
    )
    assert np.isnan([*tally.probabilities[0], *tally.votes[:, OUTCOME]]).all()
    assert np.isnan(numbers(silent, [1.0, 1.0])[:, OUTCOME]).all()


def test_members_leave_a_class_that_they_never_saw_the_share_that_others_give_it():
    outputs = np.array([[[0.0, 1, 0]] * 3 + [[0.5, 0, 0.5]]])
    unseen = np.array([[False, False, True]] * 3 + [[False] * 3])
    tally = tallied(ClassAverage(np.ones(4), unseen, np.ones(3)), outputs)
    assert (4 * tally.probabilities).tolist() == [[0.5, 1.5, 2]]
