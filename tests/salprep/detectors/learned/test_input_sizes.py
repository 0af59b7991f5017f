"""The input sizes of a saliency network."""

import pytest

from salprep.detectors.learned.input_sizes import list_input_sizes, select_input_size


@pytest.mark.parametrize(
    ("max_size", "network_version", "image_shape", "expected_size"),
    [
        (320, 2, (84, 84), 128),
        (320, 2, (224, 224), 224),
        (320, 2, (200, 300), 256),
        (320, 2, (3000, 4000), 320),
        (320, 1, (84, 84), 192),
        (320, 1, (224, 224), 320),
        (224, 1, (84, 84), 128),
        (64, 2, (32, 32), 64),
    ],
)
def test_select_input_size_depends_on_image_shape_and_network_version(
    max_size, network_version, image_shape, expected_size
):
    input_sizes = list_input_sizes(max_size, network_version)
    assert select_input_size(image_shape, input_sizes, network_version) == expected_size
