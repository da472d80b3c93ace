import numpy as np

from iobt_edge.kernels.history import copy_columns, load_frames, store_frames

SIZE, FIRST = 8, 100


def test_the_ring_gives_back_its_latest_frames_with_what_was_written_to_them():
    rng, ring = np.random.default_rng(0), np.zeros((SIZE, 6), np.float32)
    stamps, seqs = (np.zeros(SIZE, np.int64), np.zeros(SIZE)), FIRST + np.arange(21)
    values = rng.random((21, 4), np.float32)
    store_frames(*stamps, ring, FIRST, seqs, 2 * seqs, 0.5 * seqs, values)
    seqs, values = seqs[-SIZE:], values[-SIZE:]
    values[:, 1] = 7
    copy_columns(ring, FIRST, seqs, values, np.array([1]), True)

    loaded = np.empty(SIZE, np.int64), np.empty(SIZE), np.empty((SIZE, 5), np.float32)
    load_frames(*stamps, ring, FIRST, np.arange(5) == 1, seqs, *loaded)
    assert np.isnan(loaded[2][:, [1, 4]]).all()
    copy_columns(ring, FIRST, seqs, loaded[2], np.array([1]), False)
    np.testing.assert_equal((*loaded[:2], loaded[2][:, :4]), (2 * seqs, 0.5 * seqs, values))
