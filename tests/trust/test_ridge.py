import numpy as np
import pytest

from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.trust.peers.linear import FOLDS, IMPUTATIONS, RIDGE, LinearModel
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


@pytest.mark.parametrize("missing_share", [0.0005, 0.01], ids=["few gaps", "many gaps"])
def test_a_wide_model_with_gaps_equals_a_plain_one(missing_share):
    """Gaps are filled by repeated prediction, and each block of time is predicted from the rest."""
    rng, registry, size = np.random.default_rng(0), FeatureRegistry(80, 80), 75
    for sensor in range(size):
        registry.add(f"s{sensor}", ["x"], {})
    values = rng.standard_normal((size, 3)) @ rng.standard_normal((3, 400))
    values += 0.01 * rng.standard_normal(values.shape)
    values[rng.random(values.shape) < missing_share] = np.nan
    model = LinearModel(Sample(np.arange(size), values.astype(np.float32), 1.0, size), registry)

    def residuals(learned, tested):
        precision = np.linalg.inv(learned @ learned.T / learned.shape[1] + RIDGE * np.eye(size))
        return precision @ tested / precision.diagonal()[:, None]

    past, missing = np.nan_to_num(model.past).astype(float), np.isnan(values)
    for _ in range(IMPUTATIONS):
        past -= residuals(past, past) * missing
    folds = np.array_split(np.arange(400), FOLDS)
    plain = np.hstack([residuals(np.delete(past, fold, axis=1), past[:, fold]) for fold in folds])
    np.testing.assert_allclose(model.fit(model.everyone).held_out, plain * ~missing, atol=1e-3)
