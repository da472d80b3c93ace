from itertools import pairwise

import numpy as np
import pytest

from iobt_edge.history.series import GREATEST, LEAST, MEAN, Series


@pytest.mark.parametrize("seed", range(20))
def test_binning_equals_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(0, 60)
    starts, ends = np.sort(rng.uniform(0, 100, 2 * count)).reshape(-1, 2).T
    values = np.sort(rng.normal(size=(count, 3, 1)), axis=1).astype(np.float32)
    values[rng.random(count) < 0.2] = np.nan
    edges = np.sort(rng.uniform(-10, 110, rng.integers(2, 40)))
    binned = Series(starts, ends, ["a.x"], values).binned(edges)

    for point, (start, end) in enumerate(pairwise(edges)):
        rows = (ends > start) & (starts < end) & ~np.isnan(values[:, MEAN, 0])
        expected, inside = [np.nan] * 3, values[rows, :, 0]
        if rows.any():
            mean = np.average(inside[:, MEAN], weights=(ends - starts)[rows])
            expected = [inside[:, LEAST].min(), mean, inside[:, GREATEST].max()]
        np.testing.assert_allclose(binned.values[point, :, 0], expected, atol=1e-6)
