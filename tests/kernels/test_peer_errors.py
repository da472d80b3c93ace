"""The kernels of an ordinary check, against plain NumPy."""

import numpy as np
import pytest

from iobt_edge.kernels.trust import errors as kernels

OWNERS = np.array([0, 0, 0, 1, 3, 3])  # sensor 2 has no channel
STARTS, COLUMNS = np.searchsorted(OWNERS, np.arange(5)), np.array([7, 0, 2, 5, 3, 4])
FAULTY = np.array([False, True, False, False])


def gappy(rng, *shape):
    return np.where(rng.random(shape) < 0.2, np.nan, rng.standard_normal(shape)).astype(np.float32)


def mean_and_count(values):
    counts = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / counts.clip(min=1), counts


def by_sensor(ratios, bars):
    def midway(its):
        return (ratios[its].sum() / max(np.isfinite(bars[its]).sum(), 1) + ratios[its].max()) / 2

    return [midway(sensor == OWNERS) if sensor in OWNERS else 0 for sensor in range(4)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def bars(rng):
    return np.where(np.arange(6) == 1, np.inf, rng.uniform(0.2, 1, 6))


def test_z_scores_are_bounded_and_keep_gaps(rng):
    values, (centres, deviations) = gappy(rng, 5, 8), rng.random((2, 6))
    values[0], values[1] = 1e30, -1e30
    kernels.z_scores(values, COLUMNS, centres, deviations, scores := np.zeros((5, 6), np.float32))
    plain = ((values[:, COLUMNS] - centres) / deviations).clip(-kernels.MAX_Z, kernels.MAX_Z)
    np.testing.assert_array_equal(scores, plain.astype(np.float32))


def test_means_follow_the_capped_errors_and_sound_levels_follow_the_means(rng, bars):
    residuals, state, latest = gappy(rng, 4, 6), rng.random((2, 8)), np.zeros(4)
    errors, counts = mean_and_count(np.minimum(abs(residuals), 2 * bars))
    means, levels = plain = state.copy()
    means[COLUMNS] += (errors - means[COLUMNS]) * (1 - 0.9**counts)
    levels[COLUMNS] += (means - levels)[COLUMNS] * counts * 0.01 * ~FAULTY[OWNERS]
    kernels.follow_neighbour_errors(
        residuals, COLUMNS, STARTS, bars, FAULTY, 2.0, 0.1, 0.01, *state, latest
    )
    np.testing.assert_allclose(state, plain)
    checked = np.bincount(OWNERS, counts) > 0
    np.testing.assert_allclose(latest, np.where(checked, by_sensor(errors / bars, bars), np.nan))


@pytest.mark.parametrize("size", [0.1, 10])
def test_a_bar_is_the_margin_over_the_record_or_level_and_the_tolerance(rng, bars, size):
    records, tolerances, (means, levels) = bars.copy(), rng.random(6), rng.random((2, 8))
    means *= size
    past_bar = kernels.rate_neighbour_errors(
        COLUMNS, STARTS, records, tolerances, 1.5, means, levels, bars, ratios := np.zeros(4)
    )
    np.testing.assert_allclose(bars, 1.5 * np.maximum(records, levels[COLUMNS]) + tolerances)
    np.testing.assert_allclose(ratios, by_sensor(means[COLUMNS] / bars, bars))
    assert past_bar == (ratios > 1).any() == (size > 1)


def test_predictors_are_sound_and_mostly_present():
    scores = np.where(np.arange(16)[:, None] < [0, 3, 4, 0, 16, 1], np.nan, 0).astype(np.float32)
    kernels.choose_predictors(scores, OWNERS, FAULTY, peers := np.zeros(6, bool))
    assert peers.tolist() == [True, True, False, False, False, True]


@pytest.mark.parametrize("size", [0.1, 10])
def test_linear_errors_count_only_fresh_readings(rng, bars, size):
    residuals, reported, found = gappy(rng, 16, 6), rng.random((16, 4)) < 0.7, np.zeros((2, 6))
    residuals *= size
    past_bar = kernels.measure_linear_errors(residuals, reported, OWNERS, bars, 2.0, *found)
    assert past_bar == (found[1] > 1).any() == (size > 1)
    sizes = np.where(reported[:, OWNERS], abs(residuals), np.nan)
    ratios = np.nansum(np.minimum(sizes, 2 * bars), axis=0) / 16 / bars
    np.testing.assert_allclose(found, [mean_and_count(sizes)[0], ratios], rtol=1e-6)


@pytest.mark.parametrize(
    ("bars", "overdue"), [([20, 20], True), ([20, 30], False), ([30, 5], False)]
)
def test_a_rest_is_overdue_when_it_has_lasted_and_has_been_missed(bars, overdue):
    values = np.array([[1, 1, 2, np.nan], [1, 1, 1, np.nan], [1, 1, 1, np.nan]], np.float32)
    errors, counts, bars = (
        np.array([2, 0.5, 2, 2]),
        np.full((4, 2), 10),
        np.full((4, 2), bars, float),
    )
    assert kernels.count_rests(values, np.arange(4), errors, 1.0, 16, bars, counts) == overdue
    assert counts.tolist() == [[26, 26], [26, 10], [0, 0], [0, 0]]


@pytest.mark.parametrize("past_bar", [False, True])
def test_excess_follows_the_capped_log_errors(rng, past_bar):
    errors, (usual, ceilings, excess) = abs(gappy(rng, 4, 5)), rng.uniform(-1, 1, (3, 5))
    logs, counts = mean_and_count(np.minimum(np.log(errors + kernels.RESOLUTION) - usual, ceilings))
    plain = excess + (logs - excess) * (1 - 0.9**counts)
    bars = plain + 0.1 - 0.2 * past_bar * (np.arange(5) == 2)
    assert kernels.follow_excess(errors, usual, ceilings, 0.1, bars, excess) == past_bar
    np.testing.assert_allclose(excess, plain, atol=1e-6)


@pytest.mark.parametrize("new", [1, 4, 5, 16])
def test_every_fourth_new_round_is_picked_and_the_last_is_one(rng, new):
    values, reported = rng.random((17, 3), np.float32), rng.random((17, 6)) < 0.1
    labelled, faulty = rng.random(17) < 0.3, np.arange(6) == 2
    rounds = np.arange(16, 16 - new, -kernels.NEIGHBOUR_STRIDE)[::-1]
    picked, wanted = np.empty((len(rounds), 3), np.float32), np.empty((len(rounds), 6), bool)
    kernels.pick_rounds(values, reported, labelled, new, faulty, picked, wanted)
    np.testing.assert_array_equal(picked, values[rounds])
    fresh = reported[-new:].any(axis=0)
    np.testing.assert_array_equal(wanted, faulty | (fresh & ~labelled[rounds, None]))


def test_only_the_levels_of_predictors_follow_their_linear_errors():
    levels, peers = np.array([1.0, 2.0, 3.0]), np.array([True, False])
    kernels.follow_linear_errors(np.array([7.0, 9.0]), peers, np.array([2, 0]), 0.25, levels)
    assert levels.tolist() == [1, 2, 4]
