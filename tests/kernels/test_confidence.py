import numpy as np
import pytest

from iobt_edge.kernels import confidence
from iobt_edge.kernels.vote import BELIEF, CONFIDENCE, EVIDENCE, FAMILIARITY, OUTCOME, new_votes

ROWS, COLUMNS, SCALES = 200, np.array([2, 0]), np.array([1.0, 3.0])
TAUGHT = np.random.default_rng(1).random((90, 3), np.float32)
TARGETS = np.arange(90, dtype=np.float32) % 3


@pytest.fixture
def votes():
    votes, rng = new_votes(ROWS), np.random.default_rng(0)
    votes[:, OUTCOME] = rng.integers(4, size=ROWS)
    votes[:, EVIDENCE] = rng.random(ROWS)
    return votes


@pytest.fixture
def values():
    return np.random.default_rng(2).standard_normal((ROWS, 3), np.float32)


def ranges_of(grouped):
    ranges = np.stack([np.full((4, 2), bound, np.float32) for bound in (np.inf, -np.inf)])
    confidence.find_ranges(TAUGHT, TARGETS, grouped, COLUMNS, ranges)
    return COLUMNS, ranges, SCALES


def familiarity(row, taught):
    row, own = row[COLUMNS], taught[:, COLUMNS]
    beyond = abs(row - row.clip(own.min(axis=0), own.max(axis=0))) if len(own) else 0 * row
    return np.exp(-np.log1p((beyond * SCALES) ** 2).mean())


def test_the_confidence_in_a_class_is_interpolated_and_falls_beyond_its_range(votes, values):
    shares, rates = np.array([0.3, 0.5, 0.9]), np.array([0.2, 0.6, 0.7])
    confidence.write_class_confidences(*ranges_of(True), shares, rates, values, 0.5, votes)
    for row, vote in zip(values, votes, strict=True):
        expected = familiarity(row, TAUGHT[vote[OUTCOME] == TARGETS])
        assert (vote[FAMILIARITY], vote[BELIEF]) == pytest.approx((expected, expected / 2))
    expected = np.interp(votes[:, EVIDENCE], shares, rates) * votes[:, BELIEF]
    np.testing.assert_allclose(votes[:, CONFIDENCE], expected)


def test_a_margin_grows_with_spread_distance_and_doubt_and_lowers_the_confidence(votes, values):
    beliefs = 0.05 * np.array([familiarity(row, TAUGHT) for row in values])
    margins = 0.5 * (votes[:, EVIDENCE] + 0.3)
    unusual = abs(votes[:, OUTCOME] - votes[:, OUTCOME].clip(1, 2))
    margins += np.minimum(confidence.SLOPE_ERROR * unusual, margins)
    margins /= np.sqrt(beliefs.clip(confidence.MIN_BELIEF))
    confidence.write_margins(*ranges_of(False), 0.3, 0.5, 1.0, 2.0, values, 0.05, votes)
    confidence.write_number_confidences(400.0, 0.9, votes)
    np.testing.assert_allclose(votes[:, EVIDENCE], margins, rtol=1e-6)
    explained = np.exp(-((margins / confidence.NORMAL_MARGIN) ** 2) / 400)
    np.testing.assert_allclose(votes[:, CONFIDENCE], 0.9 * explained * beliefs, rtol=1e-6)
