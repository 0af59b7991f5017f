"""The classical detectors that provide MNL's labels."""

import numpy as np

from salprep.detectors.classical.noisy_labels import compute_noisy_labels


def test_compute_noisy_labels_returns_four_maps_that_correlate_with_mask(generate_examples):
    images, masks = generate_examples(20)
    maps_by_detector = np.stack([compute_noisy_labels(image) for image in images], axis=1)
    correlations = [np.corrcoef(maps.ravel(), masks.ravel())[0, 1] for maps in maps_by_detector]
    assert len(correlations) == 4
    assert all(correlation > 0.75 for correlation in correlations)
