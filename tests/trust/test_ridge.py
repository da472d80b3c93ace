import numpy as np
import pytest

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.trust.peers.linear import RIDGE, LinearModel
from iobt_edge.trust.peers.reference import Sample


@pytest.mark.parametrize("left_out", [[], [2], [0, 1, 3]])
def test_residuals_are_those_of_a_ridge_regression_on_the_other_sensors(left_out):
    rng, registry = np.random.default_rng(0), FeatureRegistry(8, 16)
    for sensor, channels in {"a": "xy", "b": "x", "c": "x", "d": "x"}.items():
        registry.add(sensor, list(channels), {})
    values = (rng.standard_normal((200, 3)) @ rng.standard_normal((3, 5))).astype(np.float32)
    values += 0.1 * rng.standard_normal(values.shape)
    model = LinearModel(Sample(np.arange(5), values.T.copy(), 1.0, 4), registry)
    peers, past = ~np.isin(np.arange(5), left_out), model.past.T.astype(float)
    residuals = model.residuals(model.scaling.z_scores(values), peers)
    for channel, owner in enumerate(registry.owners):
        inputs = past[:, peers & (registry.owners != owner)]
        products = inputs.T @ inputs + RIDGE * len(past) * np.eye(inputs.shape[1])
        predicted = inputs @ np.linalg.solve(products, inputs.T @ past[:, channel])
        np.testing.assert_allclose(residuals[:, channel], past[:, channel] - predicted, atol=1e-4)
