import numba
import numpy as np

from iobt_edge.kernels.simd import (
    above,
    dot8,
    dot64,
    equal,
    first_of,
    leading_zeros,
    size_of,
    sum_of,
    transpose8,
)


def word(mask):
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


def test_each_operation_agrees_with_numpy():
    @numba.njit
    def run(floats, integers, rows, picks, out):
        high = above(floats, 0, 0.5)
        transpose8(rows, picks, 8, 8, out)
        words = (
            high,
            equal(floats, 3, floats[9]),
            above(integers, 64, 40_000),
            equal(integers, 0, 7),
        )
        counts = size_of(high), first_of(high), leading_zeros(high), first_of(high & ~high)
        return (
            words,
            counts,
            (sum_of(floats, high), dot8(floats, floats, 5), dot64(floats, floats, 1)),
        )

    rng = np.random.default_rng(0)
    floats, integers = (
        rng.standard_normal(70, np.float32),
        rng.integers(2**16, size=128).astype("u2"),
    )
    floats[66], integers[[4, 63]] = np.nan, 7
    rows, picks = rng.random((30, 16), np.float32), rng.integers(30, size=64)
    out = np.zeros((18, 40), np.float32)
    words, counts, sums = run(floats, integers, rows, picks, out)

    high = np.flatnonzero(floats[:64] > 0.5)
    masks = floats[:64] > 0.5, floats[3:67] == floats[9], integers[64:] > 40_000, integers[:64] == 7
    assert words == tuple(map(word, masks))
    assert counts == (len(high), high[0], 63 - high[-1], 64)
    squares = floats**2
    expected = floats[high].sum(), squares[5:13].sum(), squares[1:65].sum()
    np.testing.assert_allclose(sums, expected, rtol=1e-5)
    np.testing.assert_array_equal(out[8:16, 8:16], rows[picks[8:16], 8:].T)
    assert np.count_nonzero(out) == 64
