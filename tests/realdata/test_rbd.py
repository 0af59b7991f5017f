"""The classical detectors, with the maps from the RBD authors' code as the reference."""

import numpy as np
import pytest

from salprep.detectors.classical.noisy_labels import compute_noisy_labels
from salprep.io.images import read_image
from salprep.io.masks import create_map_reader

pytestmark = pytest.mark.realdata


@pytest.mark.parametrize(("detector_index", "detector_name"), [(0, "rbd"), (1, "mr"), (2, "gs")])
def test_compute_noisy_labels_correlates_with_rbd_authors_maps(
    reference_data, detector_index, detector_name
):
    photo_paths = sorted((reference_data / "rbd_reference/images").iterdir())
    assert len(photo_paths) == 5
    for photo_path in photo_paths:
        actual = compute_noisy_labels(read_image(photo_path))[detector_index]
        map_path = reference_data / f"rbd_reference/maps/{photo_path.stem}_{detector_name}.png"
        expected = create_map_reader([map_path])(map_path)
        assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.9
