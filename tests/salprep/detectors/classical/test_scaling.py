"""The Gaussian weights, with NumPy as the reference."""

import numpy as np

from salprep.detectors.classical.scaling import compute_gaussian_weights


def test_compute_gaussian_weights_matches_numpy_up_to_three_sigma_and_is_zero_beyond():
    distances = np.linspace(0, 40, 1000, dtype=np.float32).reshape(20, 50)
    expected = np.exp(-0.5 * (distances.astype(float) / 7) ** 2) * (distances <= 21)
    np.testing.assert_allclose(compute_gaussian_weights(distances, 7.0), expected, rtol=3e-6)
