"""Confidence intervals over episodes. This module does not import torch."""

import numpy as np
from scipy.special import stdtrit


def compute_mean_and_interval(values: np.ndarray) -> tuple[float, float]:
    """Return the mean of `values` and the half-width of its 95% t-interval, to two decimals."""
    count = len(values)
    half_width = stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count)
    return round(float(values.mean()), 2), round(float(half_width), 2)
