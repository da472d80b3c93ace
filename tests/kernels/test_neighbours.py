"""The kernels that only other kernels call are run here as plain Python."""

import numpy as np

from iobt_edge.kernels import neighbours
from iobt_edge.trust.survey import take_survey


def survey_of(reference, owners):
    no_labels = np.empty((0, reference.shape[1]), np.float32)
    return take_survey(
        reference,
        np.zeros(reference.shape[1], np.float32),
        no_labels,
        np.empty(0, bool),
        np.array(owners),
        max(owners) + 1,
    )


def test_distance_is_the_bounded_mean_of_standardised_differences():
    rng = np.random.default_rng(0)
    reference = (rng.standard_normal((3, 50)) * [[1], [10], [100]]).astype(np.float32)
    reference[1, 7] = np.nan
    row, distances = np.array([0.5, 5, 50], np.float32), np.empty(50, np.float32)
    assert neighbours.measure.py_func(reference, survey_of(reference, [0, 0, 1]), 0, row, distances)
    apart = (np.abs(reference.T - row) / np.nanstd(reference, axis=1))[:, :2].mean(axis=1)
    np.testing.assert_allclose(distances, np.nan_to_num(apart / (apart + 0.5), nan=0.5), rtol=1e-5)


def test_nearest_equals_a_sort_and_passes_over_barred_frames():
    total = np.random.default_rng(0).random(200, np.float32)
    total[::3], total[1::5], found = np.inf, np.nan, np.empty(4, np.int64)
    assert neighbours.nearest.py_func(total, found) == 4
    np.testing.assert_array_equal(found, np.argsort(total)[:4])


def test_peers_are_the_most_correlated_sensors_that_have_been_there_long_enough():
    reference = np.random.default_rng(0).standard_normal((8, 200)).astype(np.float32)
    reference[3] = 0.5 * reference[3] - reference[0]
    reference[5] = np.where(np.arange(200) < 150, np.nan, reference[0])
    survey = survey_of(reference, range(8))
    assert survey.peers[0, 0] == 3
    np.testing.assert_allclose(survey.ties[0, 0], -np.corrcoef(reference)[0, 3], rtol=1e-4)
    assert 5 not in survey.peers[0]
    assert survey.peers[5, 0] == 0
