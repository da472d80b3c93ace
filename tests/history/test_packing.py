import zlib

import numpy as np
import pytest

from iobt_edge.history import packing
from iobt_edge.kernels.temporal import PAST


def through_bytes(packed):
    return packing.unpack(packing.pack({"it": packed}))["it"]


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("shape", [(1,), (50,), (1, 7), (40, 1), (40, 7), (40, 0)])
def test_any_bits_of_a_series_come_back(kind, shape):
    size = int(np.prod(shape)) * np.dtype(kind).itemsize
    values = np.frombuffer(np.random.default_rng(0).bytes(size), kind).reshape(shape)
    back = packing.unpack_series(through_bytes(packing.pack_series(values)))
    assert (back.dtype, back.shape, back.tobytes()) == (values.dtype, shape, values.tobytes())


@pytest.mark.parametrize("array", [np.ones(3, PAST), np.array(["a", "bé"]), np.array(0.5)])
def test_an_array_comes_back(array):
    np.testing.assert_array_equal(
        packing.unpack_array(through_bytes(packing.pack_array(array))), array, strict=True
    )


def test_slow_readings_pack_far_smaller_than_by_zlib_alone():
    values = (20 + np.random.default_rng(0).normal(0, 1e-4, (600, 50)).cumsum(0)).astype(np.float32)
    packed = packing.pack({"it": packing.pack_series(values)})
    assert len(packed) < 0.7 * len(zlib.compress(values.tobytes(), packing.LEVEL))
