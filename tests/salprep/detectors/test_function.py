"""A custom detector that is a user's function."""

import numpy as np
import pytest

from salprep.detectors import load_detector
from salprep.errors import InputError

GRAY_IMAGE = np.full((5, 7, 3), 51, np.uint8)


@pytest.fixture
def load_custom_detector(tmp_path, monkeypatch):
    """A function that loads a detector from a new module in the working directory.

    The module defines `detect(image)`, which returns the value of the source code `expression`.
    """
    monkeypatch.chdir(tmp_path)
    # The name is unique to the test, so that no test imports another test's cached module.
    module_name = tmp_path.name

    def write_and_load_detector(expression, function_name="detect"):
        (tmp_path / f"{module_name}.py").write_text(f"def detect(image): return {expression}")
        return load_detector("custom", {"function": f"{module_name}:{function_name}"})

    return write_and_load_detector


@pytest.mark.parametrize("expression", ["image[..., 0]", "image[..., 0] / 255", "[[0.2]]"])
def test_function_detector_converts_map_to_uint8_of_image_size(load_custom_detector, expression):
    (saliency,) = load_custom_detector(expression)([GRAY_IMAGE])
    assert np.array_equal(saliency, np.full((5, 7), 51))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("image", "2-D map"),
        ("image[..., 0] * 1.0", "from 51.0 to 51.0"),
        ("[[float('nan')]]", "from nan"),
    ],
)
def test_function_detector_with_invalid_map_raises_input_error(
    load_custom_detector, expression, message
):
    detector = load_custom_detector(expression)
    with pytest.raises(InputError, match=message):
        detector([GRAY_IMAGE])


def test_load_detector_with_unknown_function_name_raises_input_error(load_custom_detector):
    with pytest.raises(InputError, match="no function or class named 'detct'"):
        load_custom_detector("None", function_name="detct")
