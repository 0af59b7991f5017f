"""Elementwise functions that map scores and distances to the range [0, 1]."""

import numpy as np
from numba import njit

_MIN_VALUE_RANGE = 1e-9
_MIN_EXPONENT = np.float32(-4.5)  # The exponent of a Gaussian at a distance of 3σ.
_TAYLOR_DEGREE = 8


def normalize_min_max(values: np.ndarray) -> np.ndarray:
    """Rescale `values` linearly to [0, 1]. A constant array becomes all zeros."""
    value_range = np.ptp(values)
    if value_range > _MIN_VALUE_RANGE:
        return (values - values.min()) / value_range
    return np.zeros_like(values)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _approximate_exp(exponent: np.float32) -> np.float32:
    """Return exp(`exponent`) with a relative error below 2e-6, for an exponent from −4.5 to 0.

    Numba cannot vectorise `np.exp`, so the result is a Taylor polynomial of `exponent` / 8, raised
    to the eighth power.
    """
    reduced_exponent = exponent * np.float32(1 / 8)
    polynomial = np.float32(1)
    for degree in range(_TAYLOR_DEGREE, 0, -1):
        polynomial = np.float32(1) + polynomial * reduced_exponent * np.float32(1 / degree)
    return polynomial**8


@njit(cache=True, nogil=True, fastmath=True)
def compute_gaussian_weights(distances: np.ndarray, sigma: float) -> np.ndarray:
    """Return exp(−distance² / 2σ²) for each of the float32 `distances`, or 0 beyond 3σ."""
    exponent_scale = np.float32(-0.5 / sigma**2)
    flat_distances = distances.ravel()
    weights = np.empty_like(flat_distances)
    for index in range(len(weights)):
        exponent = exponent_scale * flat_distances[index] ** 2
        weights[index] = _approximate_exp(exponent) if exponent >= _MIN_EXPONENT else np.float32(0)
    return weights.reshape(distances.shape)
