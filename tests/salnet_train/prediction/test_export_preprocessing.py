"""The exportable preprocessing, compared with the Pillow and OpenCV code that it reproduces."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from salnet_train.models.interface import InputSizes
from salnet_train.prediction.export_preprocessing import Preprocessing, resize_lanczos
from salprep.detectors import resolve_detector_settings
from salprep.detectors.learned.mnl import Mnl
from salprep.io.transforms import resize_to_square
from salprep.stages.dilation import dilate


@pytest.mark.parametrize("shape", [(1, 1), (20, 300), (64, 64), (700, 63), (300, 200), (300, 180)])
def test_resize_lanczos_gives_pixels_of_pillow(rng, shape):
    image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    actual = resize_lanczos(torch.tensor(image).permute(2, 0, 1).float(), 64).permute(1, 2, 0)
    errors = np.abs(actual.numpy() - resize_to_square(image, 64))
    assert errors.max() <= 1
    assert errors.mean() < 0.002


# The network's input is larger than the first size, equals the second, and is below the third.
@pytest.mark.parametrize("size", [84, 224, 336])
def test_preprocessing_gives_masks_of_detector_and_dilation(photos_by_class, size):
    network = Mnl.from_file(resolve_detector_settings("mnl")["weights"])
    network.use_autocast = False
    loaded_model = SimpleNamespace(input_sizes=InputSizes(size, size, size), dilation_radii=[0.1])
    first_path, *_ = next(iter(photos_by_class.values()))
    photo = np.array(Image.open(first_path).resize((300, 200)))

    with torch.no_grad():
        _, masks, photo_shapes = Preprocessing(loaded_model, network)(torch.tensor(photo))

    saliency_map, dilated_mask = masks[0].permute(2, 0, 1).numpy()
    (expected_map,) = network.detect_images([resize_to_square(photo, size)])
    assert np.ptp(expected_map) > 200
    assert np.abs(saliency_map.astype(int) - expected_map).mean() < 0.5
    np.testing.assert_array_equal(dilated_mask, dilate(saliency_map, 0.1))
    assert photo_shapes.tolist() == [list(photo.shape[:2])]
