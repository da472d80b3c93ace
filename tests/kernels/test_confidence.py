import numpy as np
import pytest

from iobt_edge.kernels import confidence
from iobt_edge.kernels.vote import BELIEF, CONFIDENCE, EVIDENCE, FAMILIARITY, OUTCOME, new_votes

ROWS = 200


@pytest.fixture
def votes():
    votes, rng = new_votes(ROWS), np.random.default_rng(0)
    votes[:, OUTCOME] = rng.integers(4, size=ROWS)
    votes[:, EVIDENCE], votes[:, BELIEF] = rng.random((2, ROWS)) ** [[1], [4]]
    return votes


def test_familiarity_falls_with_the_distance_beyond_the_range_of_the_class(votes):
    rng, columns, scales = np.random.default_rng(1), np.array([2, 0]), np.array([1.0, 3.0])
    taught, targets = rng.random((90, 3), np.float32), np.arange(90, dtype=np.float32) % 3
    ranges = np.stack([np.full((4, 2), bound, np.float32) for bound in (np.inf, -np.inf)])
    confidence.find_ranges(taught, targets, True, columns, ranges)
    values = rng.standard_normal((ROWS, 3), np.float32)
    confidence.write_beliefs(values, True, columns, ranges, scales, 0.5, votes)
    for row, vote in zip(values[:, columns], votes, strict=True):
        own = taught[targets == vote[OUTCOME]][:, columns]
        beyond = abs(row - row.clip(own.min(axis=0), own.max(axis=0))) if len(own) else 0 * row
        expected = np.exp(-np.log1p((beyond * scales) ** 2).mean())
        assert (vote[FAMILIARITY], vote[BELIEF]) == pytest.approx((expected, expected / 2))


def test_the_confidence_in_a_class_is_interpolated(votes):
    shares, rates = np.array([0.3, 0.5, 0.9]), np.array([0.2, 0.6, 0.7])
    confidence.write_class_confidences(shares, rates, votes)
    expected = np.interp(votes[:, EVIDENCE], shares, rates) * votes[:, BELIEF]
    np.testing.assert_allclose(votes[:, CONFIDENCE], expected)


def test_a_margin_grows_with_spread_distance_and_doubt_and_lowers_the_confidence(votes):
    margins = 0.5 * (votes[:, EVIDENCE] + 0.3)
    unusual = abs(votes[:, OUTCOME] - votes[:, OUTCOME].clip(1, 2))
    margins += np.minimum(confidence.SLOPE_ERROR * unusual, margins)
    margins /= np.sqrt(votes[:, BELIEF].clip(confidence.MIN_BELIEF))
    confidence.write_margins(0.3, 0.5, 1.0, 2.0, votes)
    confidence.write_number_confidences(4.0, 0.9, votes)
    np.testing.assert_allclose(votes[:, EVIDENCE], margins)
    explained = np.exp(-((margins / confidence.NORMAL_MARGIN) ** 2) / 4)
    np.testing.assert_allclose(votes[:, CONFIDENCE], 0.9 * explained * votes[:, BELIEF])
