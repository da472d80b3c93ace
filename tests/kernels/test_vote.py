import numpy as np

from iobt_edge.kernels import vote


def counted(answers, weights, unseen, boosts):
    shares, out = np.zeros((answers.shape[1] + 1, len(boosts))), np.empty((2, answers.shape[1]))
    vote.count_votes(answers, weights, unseen, unseen.sum(axis=1), boosts, shares, out)
    return out


def test_the_vote_is_a_weighted_average_of_the_members_that_answered():
    rng = np.random.default_rng(4)
    answers, weights = rng.integers(3, size=(6, 20, 5)).astype(np.float32), rng.random(6)
    answers[1:][rng.random((5, 20)) < 0.3] = np.nan
    say = weights[:, None, None] * ~np.isnan(answers)
    say /= say.sum(axis=(0, 2), keepdims=True)
    shares = np.column_stack([(say * (answers == name)).sum(axis=(0, 2)) for name in range(3)])
    boosts = np.array([1, 1.3, 1.1])
    winners = (shares * boosts).argmax(axis=1)
    np.testing.assert_allclose(
        counted(answers, weights, np.zeros((6, 3), bool), boosts),
        [winners, shares[np.arange(20), winners]],
    )

    mean = np.nansum(say * answers, axis=(0, 2))
    variance = np.nansum(say * (answers - mean[:, None]) ** 2, axis=(0, 2))
    vote.mean_and_spread(answers, weights, out := np.empty((2, 20)))
    np.testing.assert_allclose(out, [mean, np.sqrt(variance)])


def test_members_have_no_say_on_a_class_that_they_never_saw():
    answers = np.array([[[2, 0]], [[1, 1]], [[1, 1]], [[1, 1]]], np.float32)
    unseen = np.array([[False] * 3, *[[False, False, True]] * 3])
    assert counted(answers, np.ones(4), unseen, np.ones(3)).ravel().tolist() == [2, 0.5]
