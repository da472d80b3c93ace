import numpy as np

from iobt_edge.kernels.standardise import count_crossings, count_readings
from iobt_edge.numeric import gathered, moments, standardised


def table():
    rng = np.random.default_rng(0)
    values = (1e4 + rng.standard_normal((100, 40))).astype(np.float32)
    return np.where(rng.random(values.shape) < 0.2, np.nan, values), rng.permutation(100)[:60]


def test_moments_skip_missing_readings():
    values, rows = table()
    counts, means, variances = moments(values, rows)
    assert counts.tolist() == (~np.isnan(values[rows])).sum(axis=0).tolist()
    np.testing.assert_allclose(means, np.nanmean(values[rows].astype(float), axis=0))
    np.testing.assert_allclose(variances, np.nanvar(values[rows].astype(float), axis=0))


def test_z_scores_are_zero_where_a_column_is_missing_or_constant():
    values = table()[0].astype(float)
    expected = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    values[:, 0], values[:, 1], expected[:, :2] = 0.1, np.nan, 0
    np.testing.assert_allclose(standardised(values), expected, rtol=1e-6)


def test_gathering_is_indexing_by_rows_and_columns():
    (values, rows), columns = table(), np.array([7, 3, 39])
    np.testing.assert_array_equal(gathered(values, rows, columns), values[np.ix_(rows, columns)])


def test_crossings_count_a_missing_reading_as_below_the_mean():
    (values, rows), crossings = table(), np.zeros(40, np.int64)
    count_crossings(values[rows], np.full(40, 1e4), crossings)
    assert crossings.tolist() == np.diff(values[rows] > 1e4, axis=0).sum(axis=0).tolist()


def test_readings_are_counted_in_the_given_rows_and_columns():
    rng, rows, columns = np.random.default_rng(0), np.array([7, 1, 4, 9]), np.array([3, 0, 5])
    values = np.where(rng.random((10, 6)) < 0.4, np.nan, 1).astype(np.float32)
    count_readings(values, rows, columns, counts := np.zeros(3, np.int64))
    assert counts.tolist() == np.nansum(values[np.ix_(rows, columns)], axis=0).tolist()
