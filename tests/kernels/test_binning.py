import numpy as np
import pytest

from iobt_edge.kernels.binning import by_column


@pytest.mark.parametrize("frames", [0, 1, 8, 23, 40])
@pytest.mark.parametrize("columns", [1, 8, 21])
def test_frames_are_transposed_whatever_is_left_over_from_whole_tiles(frames, columns):
    rng = np.random.default_rng(0)
    values, slots = rng.random((50, columns), np.float32), rng.permutation(50)[:frames]
    by_column(values, slots, out := np.zeros((columns, 43), np.float32))
    np.testing.assert_array_equal(out[:, :frames], values[slots].T)
    assert not out[:, frames:].any()
