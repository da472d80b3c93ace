import numpy as np

from iobt_edge.kernels.linear import MAX_Z, predict_linear


def test_it_equals_a_matrix_product_and_the_jackknife():
    rng = np.random.default_rng(0)
    values, columns = 5 * rng.standard_normal((50, 6)).astype(np.float32), np.array([4, 0, 3])
    values[0, 0] = values[1, 1] = np.nan  # the second is in no column that is used
    centres, scales, fits = rng.random(3), rng.random(3) + 1, rng.standard_normal((6, 4))
    predict_linear(values, columns, centres, scales, fits, out := np.empty((50, 2)))
    scores = ((values[:, columns] - centres) * scales).clip(-MAX_Z, MAX_Z)
    numbers = scores @ fits[:, :-1].T + fits[:, -1]
    spreads = np.linalg.norm(numbers - numbers[:, :1], axis=1)
    np.testing.assert_allclose(out, np.column_stack([numbers[:, 0], spreads]))
    assert np.isnan(out[:, 0]).tolist() == [True] + [False] * 49
