import numpy as np
import pytest

from iobt_edge.numeric import standardised
from iobt_edge.selection.forward import BLOCKS, RIDGE, ForwardSelection
from iobt_edge.settings import TaskSettings

ROWS = 500
BLOCK_OF = np.arange(ROWS) * BLOCKS // ROWS


def selection_of(values, targets):
    bounds = BLOCK_OF.searchsorted(range(BLOCKS + 1))
    return ForwardSelection(values, np.arange(ROWS), np.arange(values.shape[1]), targets, bounds)


def held_out_error(values, targets, columns):
    """Of a plain ridge regression, fitted again for each block."""
    inputs, error = np.column_stack([values[:, columns], np.ones(ROWS)]), 0.0
    for block in range(BLOCKS):
        train, test = block != BLOCK_OF, block == BLOCK_OF
        penalty = np.diag([RIDGE * train.sum() + 1] * len(columns) + [0])
        products = inputs[train].T @ inputs[train] + penalty
        weights = np.linalg.solve(products, inputs[train].T @ targets[train])
        error += ((inputs[test] @ weights - targets[test]) ** 2).sum()
    return error


@pytest.mark.parametrize("seed", range(5))
def test_it_chooses_as_a_plain_greedy_search_does(seed):
    rng = np.random.default_rng(seed)
    values = standardised(rng.standard_normal((ROWS, 12)) @ rng.standard_normal((12, 12)))
    targets = standardised(values @ rng.standard_normal((12, 2)) + rng.standard_normal((ROWS, 2)))
    expected = []
    for _ in range(4):
        others = sorted({*range(12)} - {*expected})
        expected.append(min(others, key=lambda c: held_out_error(values, targets, [*expected, c])))
    selection, settings = selection_of(values, targets), TaskSettings(features_per_member=4)
    assert selection.choose(np.ones(12), np.arange(12), settings).tolist() == expected


def test_it_keeps_to_the_limit_on_sensors_and_to_the_weights():
    values = np.random.default_rng(0).standard_normal((ROWS, 6)).astype(np.float32)
    selection = selection_of(values, values @ np.arange(6, 0, -1)[:, None])
    weights, sensors = np.array([0.0, 1, 1, 1, 1, 1]), np.array([0, 1, 2, 3, 1, 2])
    chosen = selection.choose(weights, sensors, TaskSettings(sensors_per_member=2))
    assert sorted(chosen) == [1, 2, 4, 5]
