import numpy as np
import pytest
from scipy.stats import norm

from iobt_edge.kernels.attribution import MIN_DEVIATION, log_likelihood_ratios, weigh_by_vote

COLUMNS = np.array([5, 0, 2, 3, 1])


def test_a_ratio_is_that_of_two_gaussians_with_a_pooled_and_bounded_variance():
    rng = np.random.default_rng(0)
    frame, means, variances = rng.random(6, np.float32), rng.random((3, 5)), rng.random((3, 5))
    variances[:, 1] = 0  # constant within each class
    means[:, 2], variances[:, 2] = 1, 0  # and in all
    frame[3] = np.nan
    log_likelihood_ratios(frame, COLUMNS, means, variances, 2, 0, ratios := np.empty(5))

    deviations = np.sqrt(variances[[2, 0]].mean(axis=0))
    deviations[1:3] = MIN_DEVIATION * abs(means[2, 1] - means[0, 1]), 1
    ours, theirs = (norm.logpdf(frame[COLUMNS], means[code], deviations) for code in (2, 0))
    np.testing.assert_allclose(ratios, np.nan_to_num(ours - theirs))


def test_evidence_counts_only_for_the_members_that_could_vote():
    frame, ratios = np.array([1, 1, 1, np.nan, 1, 1], np.float32), np.array([2.0, -1, 3, 0, 5])
    uses = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0], [1, 0, 0, 1, 1]], bool)
    weights, evidence = np.array([0.5, 0.25, 4]), np.zeros(5)
    total = weigh_by_vote(frame, COLUMNS, uses, weights, ratios, evidence)
    assert evidence.tolist() == [1.5, 0, 0.75, 0, 0]
    assert total == pytest.approx(2.25)
