import numpy as np

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.trust.sparse_table import SparseTable


def test_only_columns_with_readings_take_room_and_released_room_is_reused():
    registry = FeatureRegistry(8, 16)
    table, plain = SparseTable(registry, 2), np.full((4, 2), np.nan, np.float32)
    registry.add("a", list("wxyz"), {})
    plain[1], plain[3] = [1, np.nan], [2, 3]
    table[np.arange(4)] = plain
    np.testing.assert_array_equal(table[:], plain)
    assert len(table.storage) == 3

    registry.release(np.array([3]), keep=np.array([False]))
    table.reserve(np.array([0, 1]))
    plain[3] = np.nan
    np.testing.assert_array_equal(table[:], plain)
    assert len(table.storage) == 3
