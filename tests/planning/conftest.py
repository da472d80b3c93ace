import numpy as np
import pytest

from iobt_edge.planning.dataset import Dataset


def made(rows=400, numeric=False, seed=0):
    """Three features that tell, on three sensors, among noise, a constant and an empty column."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((rows, 10)).astype(np.float32)
    signal = values[:, [2, 5, 6]].sum(axis=1)
    values[:, 0], values[:, 9], values[::7, 3] = 1, np.nan, np.nan
    features = [f"s{column // 2}.{'xy'[column % 2]}" for column in range(10)]
    targets = signal if numeric else (signal > 0).astype(np.float32)
    return Dataset(features, values, targets, [] if numeric else ["low", "high"])


@pytest.fixture
def make():
    return made
