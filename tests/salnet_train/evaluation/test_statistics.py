"""Confidence intervals over episodes."""

import numpy as np

from salnet_train.evaluation.statistics import compute_mean_and_interval


def test_compute_mean_and_interval_uses_t_distribution():
    # The standard error is 10 / √3, and the 97.5% quantile for 2 degrees of freedom is 4.3027.
    assert compute_mean_and_interval(np.array([40.0, 50.0, 60.0])) == (50, 24.84)
