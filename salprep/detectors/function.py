"""A custom detector that calls a user's function on each image."""

from collections.abc import Sequence

import numpy as np

from salprep.detectors import Detector
from salprep.errors import InputError
from salprep.io.transforms import convert_to_uint8, resize_image
from salprep.runtime.plugins import import_function


def load_function_detector(import_path: str) -> Detector:
    """Import a user's function and wrap it as a detector.

    Args:
        import_path: The function as `module:function`. It takes a (height, width, 3) uint8 image
            and returns a 2-D map of any size, either as uint8 or with values from 0 to 1.

    Returns:
        A detector, which raises `InputError` if the function returns an invalid map.

    Raises:
        InputError: The function cannot be imported.
    """
    custom_function = import_function(import_path)

    def detect_image(image: np.ndarray) -> np.ndarray:
        # `image` is copied, because `custom_function` may modify its argument.
        saliency = np.asarray(custom_function(image.copy()))
        return resize_image(_convert_map_to_uint8(saliency, import_path), *image.shape[:2])

    def detect_images(images: Sequence[np.ndarray]) -> list[np.ndarray]:
        # The images are processed in sequence, because `custom_function` may not be thread-safe.
        return [detect_image(image) for image in images]

    return detect_images


def _convert_map_to_uint8(saliency: np.ndarray, import_path: str) -> np.ndarray:
    """Return `saliency` as uint8, or raise `InputError` if its shape or values are invalid.

    `import_path` identifies, in the error message, the function that returned `saliency`.
    """
    if saliency.ndim != 2 or saliency.size == 0:
        raise InputError(
            f"Expected the function {import_path} to return a non-empty 2-D map, but got an "
            f"array of shape {saliency.shape}."
        )
    if saliency.dtype == np.uint8:
        return saliency
    if not 0 <= saliency.min() <= saliency.max() <= 1:
        raise InputError(
            f"Expected the function {import_path} to return uint8 values or values from 0 to 1, "
            f"but got {saliency.dtype} values from {saliency.min()} to {saliency.max()}."
        )
    return convert_to_uint8(saliency)
