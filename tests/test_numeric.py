import numpy as np
import pytest

from iobt_edge.numeric import MAX_DIRECT_INVERSE, inverse_of_covariance


@pytest.mark.parametrize("channels", [2, MAX_DIRECT_INVERSE + 1, 255, 512])
@pytest.mark.parametrize("factors", [1, 2, 3, 40])
@pytest.mark.parametrize("noise", [0, 0.01, 10])
def test_a_covariance_is_inverted_closely_even_if_few_factors_drive_it(channels, factors, noise):
    rng = np.random.default_rng(channels)
    readings = rng.normal(size=(channels, factors)) @ rng.normal(size=(factors, 300))
    readings += noise * rng.normal(size=readings.shape)
    covariance = np.corrcoef(readings) + 0.01 * np.eye(channels)
    product = inverse_of_covariance(covariance) @ covariance
    assert abs(product - np.eye(channels)).max() < 1e-7
