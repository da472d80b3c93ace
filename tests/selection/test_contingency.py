import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from iobt_edge.kernels.binning import BINS
from iobt_edge.selection.contingency import EMPTY, PIECES, ContingencyTables, bin_sets, edges_of

CLASSES, MISSING = 3, -1


def readings(rng, classes, columns):
    values = rng.standard_normal((len(classes), columns)) + classes[:, None] * rng.random(columns)
    values[rng.random(values.shape) < 0.1] = np.nan
    return values.astype(np.float32)


def binned(values):
    edges = edges_of(values, np.arange(len(values)))
    return np.where(np.isnan(values), MISSING, (values[:, :, None] > edges).sum(axis=2))


def filled(values, classes, corrected=True):
    frames = np.arange(len(values))
    sets = bin_sets(values, frames, edges_of(values, frames))
    return ContingencyTables(sets, classes, corrected)


@pytest.mark.parametrize("frames", [1, 63, 64, 65, 300])
def test_counts_leave_out_missing_readings_and_free_slots(frames):
    rng = np.random.default_rng(frames)
    classes = np.r_[CLASSES - 1, rng.integers(EMPTY, CLASSES, frames - 1)]
    values = readings(rng, classes, 70)
    codes = binned(values)
    rows, columns = np.nonzero((codes != MISSING) & (classes != EMPTY)[:, None])
    expected = np.zeros((CLASSES, 70, BINS), int)
    np.add.at(expected, (classes[rows], columns, codes[rows, columns]), 1)
    np.testing.assert_array_equal(filled(values, classes).singles(), expected)


def test_information_equals_scikit_learns_before_bias_correction():
    rng = np.random.default_rng(0)
    classes = rng.integers(CLASSES, size=600)
    values = readings(rng, classes, 70)
    values[:, 1] += values[:, 0]
    tables, codes = filled(values, classes, corrected=False), binned(values).T
    relevance, dependences = tables.relevance(), tables.dependences()

    tried = [0, 1, 31, 32, 69]
    for place, f in enumerate(tried):
        there = codes[f] != MISSING
        assert relevance[f] == pytest.approx(mutual_info_score(codes[f, there], classes[there]))
        for g in tried[:place]:
            both = there & (codes[g] != MISSING)
            given_class = sum(
                mutual_info_score(codes[f, rows], codes[g, rows]) * rows.sum() / both.sum()
                for rows in (both & (classes == name) for name in range(CLASSES))
            )
            shared = mutual_info_score(codes[f, both], codes[g, both])
            for found in dependences[:, f, g], dependences[:, g, f], tables.dependences_of(g)[:, f]:
                assert found == pytest.approx([shared, shared - given_class])


def test_the_correction_is_half_the_degrees_of_freedom_and_never_adds_information():
    classes = np.arange(240) % CLASSES
    values = np.column_stack([np.arange(240), classes]).astype(np.float32)
    plain, corrected = (filled(values, classes, each).relevance() for each in (False, True))
    assert (plain - corrected) * 240 == pytest.approx([(CLASSES - 1) * (BINS - 1) / 2, 0])


def test_features_that_are_never_seen_together_have_infinite_dependence():
    values = np.array([[1, np.nan], [np.nan, 1]], np.float32)
    assert (filled(values, np.arange(2)).dependences()[:, 0, 1] == np.inf).all()


def test_a_permutation_shifts_each_stretch_of_labels_in_time():
    rng = np.random.default_rng(0)
    classes, frames = rng.integers(CLASSES, size=20 * PIECES), np.arange(20 * PIECES)
    values = readings(rng, classes, 3)
    found = filled(values, classes, False).shifted_relevances(2, np.random.default_rng(1))
    shifts = np.random.default_rng(1).integers(len(frames), size=(2, PIECES)).repeat(20, axis=1)
    for trial, shifted in enumerate(classes.take(shifts + frames, mode="wrap")):
        for column, codes in enumerate(binned(values).T):
            expected = mutual_info_score(codes[codes != MISSING], shifted[codes != MISSING])
            assert found[trial, column] == pytest.approx(expected)


def test_the_correction_removes_the_information_that_a_small_sample_invents():
    rng = np.random.default_rng(0)
    values, classes = rng.random((200, 48), np.float32), rng.integers(CLASSES, size=200)
    assert filled(values, classes, corrected=False).relevance().mean() > 0.03
    assert abs(filled(values, classes).relevance().mean()) < 0.005


def test_a_complementary_pair_has_negative_redundancy_and_a_copy_positive():
    a, b = np.random.default_rng(0).integers(2, size=(2, 500))
    redundancy = filled(np.column_stack([a, b, a ^ b, a ^ b]).astype("f4"), a ^ b).dependences()[1]
    assert redundancy[0, 1] < -0.6
    assert redundancy[2, 3] > 0.6


def test_being_missing_in_one_class_is_not_relevance():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=500)
    values = np.where(classes == 1, np.nan, rng.random(500)).astype(np.float32)[:, None]
    assert filled(values, classes).relevance()[0] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("column", "sizes"),
    [
        (np.arange(400), [50] * BINS),
        ([5] * 400, [400]),
        ([1] * 398 + [0] * 2, [2, 398]),
        ([0] * 398 + [1] * 2, [398, 2]),
    ],
)
def test_bins_are_even_and_never_divide_equal_values(column, sizes):
    values = np.array(column, np.float32)[:, None]
    codes = binned(values)
    assert np.bincount(codes[:, 0]).tolist() == sizes
