import numba
import numpy as np

from iobt_edge.kernels.trust.peer.neighbours import FAR, WHOLE, measure, nearest
from iobt_edge.numeric import standardised_rows
from iobt_edge.trust.peer.graph import measure_graph


def graph_of(reference, owners):
    no_labels = np.empty((0, reference.shape[1]), np.float32)
    return measure_graph(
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
    row, sums = np.array([0.5, 5, 50], np.float32), np.empty(50, np.float32)
    graph, distances = graph_of(reference, [0, 0, 1]), np.empty(50, np.uint16)
    assert numba.njit(lambda *given: measure(*given))(reference, graph, 0, row, sums, distances)
    apart = (np.abs(reference.T - row) / np.nanstd(reference, axis=1))[:, :2].mean(axis=1)
    expected = WHOLE * np.nan_to_num(apart / (apart + 0.5), nan=0.5)
    np.testing.assert_allclose(distances, expected, atol=1)


def test_nearest_equals_a_stable_sort_and_passes_over_unusable_frames():
    rng, found = np.random.default_rng(0), np.empty(4, np.int64)
    search = numba.njit(lambda total, found: nearest(total, found))
    for spread, open_frames in (50, 192), (60_000, 192), (60_000, 3), (1, 0):
        total = rng.integers(spread, size=192).astype(np.uint16)
        total[rng.permutation(192)[open_frames:]] = FAR
        size = search(total, found)
        assert size == min(open_frames, 4)
        np.testing.assert_array_equal(found[:size], np.argsort(total, kind="stable")[:size])


def test_rows_are_standardised_over_the_readings_that_they_have():
    rows = np.random.default_rng(0).standard_normal((3, 40)) * [[1], [0], [1e20]] + 1000.1
    rows[0, ::3] = np.nan
    standard, scales = standardised_rows(rows)
    deviations = np.nanstd(rows, axis=1, keepdims=True)
    expected = np.nan_to_num(
        (rows - np.nanmean(rows, axis=1, keepdims=True)) / deviations.clip(1e-6)
    )
    np.testing.assert_allclose(standard, expected, atol=1e-3)
    np.testing.assert_allclose(scales, [1 / deviations[0, 0], 0, 1 / deviations[2, 0]], rtol=1e-3)


def test_peers_are_the_most_correlated_sensors_that_have_been_there_long_enough():
    reference = np.random.default_rng(0).standard_normal((8, 200)).astype(np.float32)
    reference[3] = 0.5 * reference[3] - reference[0]
    reference[5] = np.where(np.arange(200) < 150, np.nan, reference[0])
    graph = graph_of(reference, range(8))
    assert graph.peers[0, 0] == 3
    np.testing.assert_allclose(graph.correlations[0, 0], -np.corrcoef(reference)[0, 3], rtol=1e-4)
    assert 5 not in graph.peers[0]
    assert graph.peers[5, 0] == 0
