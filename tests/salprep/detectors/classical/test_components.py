"""The labelling of connected components, with scikit-image as the reference."""

import numpy as np
import pytest
from skimage import measure

from salprep.detectors.classical.components import label_connected_components


@pytest.mark.parametrize("seed", range(20))
def test_label_connected_components_without_min_size_matches_scikit_image(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30, size=2)
    labels = rng.integers(3, size=shape, dtype=np.int32)
    # scikit-image treats the label 0 as background, and numbers the components from 1.
    expected = measure.label(labels + 1, connectivity=1) - 1
    assert np.array_equal(label_connected_components(labels, 1), expected)


def test_label_connected_components_merges_small_components_into_adjacent_ones(rng):
    components = label_connected_components(rng.integers(3, size=(30, 40), dtype=np.int32), 5)
    # The first component has no earlier neighbour, so it may stay below the minimum size.
    assert np.bincount(components.ravel())[1:].min() >= 5
    connected_region_count = measure.label(components + 1, connectivity=1).max()
    assert connected_region_count == components.max() + 1
