import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from iobt_edge.kernels.information import BINS, EMPTY, MISSING
from iobt_edge.selection.contingency import ContingencyTables, edges_of

CLASSES = 3


def readings(rng, classes, columns):
    values = rng.standard_normal((len(classes), columns)) + classes[:, None] * rng.random(columns)
    values[rng.random(values.shape) < 0.1] = np.nan
    return values.astype(np.float32)


def binned(values, edges):
    return np.where(np.isnan(values), MISSING, (values[:, None, :] > edges).sum(axis=1))


def filled(values, classes):
    slots = np.arange(len(values))
    tables = ContingencyTables(edges_of(values, slots), len(values), CLASSES)
    tables.update(slots, values, classes)
    tables.set_shortlist(np.arange(values.shape[1]))
    return tables


@pytest.mark.parametrize("seed", range(5))
def test_tables_equal_a_recount_after_any_adds_evictions_and_shortlist_changes(seed):
    rng = np.random.default_rng(seed)
    size, columns = 120, 90
    values, classes = readings(rng, np.zeros(size), columns), np.full(size, EMPTY)
    tables = ContingencyTables(edges_of(values, np.arange(size)), size, CLASSES)
    listed = len(tables.shortlist)
    tables.set_shortlist(np.arange(listed))
    for _ in range(30):
        slots = rng.choice(size, rng.integers(40), replace=False)
        classes[slots] = rng.integers(EMPTY, CLASSES, len(slots))
        values[slots] = readings(rng, classes[slots], columns)
        tables.update(slots, values, classes[slots])
        if rng.random() < 0.3:
            tables.set_shortlist(rng.choice(columns, rng.integers(listed + 1), replace=False))

    codes, classes = binned(values, tables.edges)[classes != EMPTY], classes[classes != EMPTY]
    singles, pairs = np.zeros_like(tables.singles), np.zeros_like(tables.pairs)
    np.add.at(singles, (classes[:, None], np.arange(columns), codes), 1)
    for pair, (second, first) in enumerate(zip(*np.tril_indices(listed, -1), strict=True)):
        one, other = codes[:, tables.shortlist[first]], codes[:, tables.shortlist[second]]
        np.add.at(pairs[pair], (classes, one, other), 1)
    assert singles.any()
    np.testing.assert_array_equal(tables.singles, singles)
    np.testing.assert_array_equal(tables.pairs, pairs)


def test_information_equals_scikit_learns_before_bias_correction():
    rng = np.random.default_rng(0)
    classes = rng.integers(CLASSES, size=600)
    values = readings(rng, classes, 5)
    values[:, 1] += values[:, 0]
    tables = filled(values, classes)
    codes = binned(values, tables.edges).T
    relevance = tables.relevance(corrected=False)
    redundancy = tables.dependences(corrected=False)[1]

    for f in range(5):
        there = codes[f] != MISSING
        assert relevance[f] == pytest.approx(mutual_info_score(codes[f, there], classes[there]))
        for g in range(f):
            both = there & (codes[g] != MISSING)
            given_class = sum(
                mutual_info_score(codes[f, rows], codes[g, rows]) * rows.sum() / both.sum()
                for rows in (both & (classes == name) for name in range(CLASSES))
            )
            expected = mutual_info_score(codes[f, both], codes[g, both]) - given_class
            assert redundancy[f, g] == redundancy[g, f] == pytest.approx(expected)


def test_the_correction_removes_the_information_that_a_small_sample_invents():
    rng = np.random.default_rng(0)
    tables = filled(rng.random((200, 48), np.float32), rng.integers(CLASSES, size=200))
    assert tables.relevance(corrected=False).mean() > 0.03
    assert abs(tables.relevance().mean()) < 0.005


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
    codes = binned(values, edges_of(values, np.arange(400)))
    assert np.bincount(codes[:, 0]).tolist() == sizes
