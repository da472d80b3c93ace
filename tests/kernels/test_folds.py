import numpy as np

from iobt_edge.kernels.folds import complete_slots, time_folds


def test_complete_slots_keeps_in_order_those_with_every_column():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((50, 6)) < 0.2, np.nan, 1).astype(np.float32)
    slots, columns = rng.permutation(50)[:40], np.array([1, 4])
    expected = slots[~np.isnan(values[np.ix_(slots, columns)]).any(axis=1)]
    assert complete_slots(values, columns, slots).tolist() == expected.tolist()


def test_each_class_is_spread_evenly_over_the_folds_in_contiguous_blocks():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 3], [200, 40, 3]))
    folds = time_folds(classes, np.bincount(classes), 5, 2)
    for code in 0, 1:
        assert len(set(np.bincount(folds[classes == code], minlength=5))) == 1
        assert np.count_nonzero(np.diff(folds[classes == code])) == 9
    assert len(set(folds[classes == 3])) == 3
