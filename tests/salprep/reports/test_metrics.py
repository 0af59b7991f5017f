"""The S-measure."""

import numpy as np
import pytest

from salprep.reports.metrics import compute_s_measure, normalize_min_max


def test_compute_s_measure_with_shifted_object_matches_pysodmetrics():
    ground_truth = np.zeros((30, 40), bool)
    ground_truth[4:15, 20:37] = True
    gradient = np.arange(40) * 2 + np.arange(30)[:, None]
    saliency = normalize_min_max(np.roll(ground_truth, 3, axis=1) * 120 + gradient)
    assert compute_s_measure(saliency, ground_truth) == pytest.approx(0.662445, abs=1e-6)


@pytest.mark.parametrize(
    "object_region",
    [
        pytest.param(np.s_[:0], id="empty"),
        pytest.param(np.s_[:], id="full"),
        pytest.param(np.s_[-1], id="last_row"),
        pytest.param(np.s_[-1, -1], id="corner_pixel"),
        pytest.param(np.s_[2:5, 3:6], id="interior"),
    ],
)
def test_compute_s_measure_with_perfect_map_returns_one(object_region):
    ground_truth = np.zeros((8, 9), bool)
    ground_truth[object_region] = True
    saliency = normalize_min_max(ground_truth * np.uint8(255))
    assert compute_s_measure(saliency, ground_truth) == pytest.approx(1)
