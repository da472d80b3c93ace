import numpy as np

from iobt_edge.kernels.folds import complete_slots, count_hits, hold_out_runs, time_folds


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


def test_whole_runs_go_to_the_folds_in_turn_unless_their_class_has_few():
    by_run = np.array([2, 0, 1, 0, 2, 0, 2, 1, 0])
    runs, folds = np.arange(9).repeat(2), np.full(18, -1)
    hold_out_runs(by_run[runs], 3 * runs, 5, 3, folds)
    assert folds.tolist() == np.array([1, 0, -1, 1, 2, 2, 3, -1, 3])[runs].tolist()


def test_hits_are_counted_by_class_among_the_frames_that_were_held_out():
    held_out = np.array([0, 1, np.nan, 1, 1, 0], np.float32)
    targets, hits = np.array([0, 0, 0, 1, 1, np.nan], np.float32), np.zeros((2, 3), np.int64)
    count_hits(held_out, targets, *hits)
    assert hits.tolist() == [[1, 2, 0], [2, 2, 0]]
