import numpy as np

from iobt_edge.planning.dataset import Dataset
from iobt_edge.selection.shortlist import Shortlister


def test_of_too_many_columns_the_best_are_relevant_and_spread_over_sensors():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=600).astype(np.float32)
    effects = np.repeat([0, 2, 1.5], [40, 30, 2])
    owners = np.repeat([0, 1, 2], [40, 30, 2])
    values = (rng.standard_normal((600, 72)) + classes[:, None] * effects).astype(np.float32)
    memory = Dataset([f"c{n}" for n in range(72)], values, classes, ["a", "b"]).remembered(1024, 0)
    shortlister, allowed = Shortlister(memory, rng), np.arange(72) != 70
    shortlister.candidates(allowed, owners, owners[:0], np.zeros(72, bool))

    assert shortlister.best_of(allowed, owners, 71).tolist() == np.flatnonzero(allowed).tolist()
    assert owners[shortlister.best_of(allowed, owners, 12)].tolist() == [1] * 11 + [2]
