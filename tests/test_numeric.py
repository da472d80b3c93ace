import numpy as np
import pytest

from iobt_edge.numeric import MAX_DIRECT_INVERSE, inverse_of_covariance


@pytest.mark.parametrize("channels", [1, MAX_DIRECT_INVERSE + 1, 255])
@pytest.mark.parametrize("noise", [0, 0.01, 10])
def test_the_inverse_of_a_covariance_is_numpys_even_for_channels_that_copy_each_other(
    channels, noise
):
    rng = np.random.default_rng(channels)
    readings = rng.normal(size=300) + noise * rng.normal(size=(channels, 300))
    covariance = np.atleast_2d(np.corrcoef(readings)) + 0.01 * np.eye(channels)
    expected = np.linalg.inv(covariance)
    np.testing.assert_allclose(
        inverse_of_covariance(covariance), expected, atol=1e-6 * expected.max()
    )
