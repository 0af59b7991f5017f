"""The side lengths of the square inputs at which a saliency network is trained and run."""

import math
from collections.abc import Sequence

_SIZE_STEP = 32
_SMALL_IMAGE_INPUT_SIZE = 128  # The input size for miniImageNet's 84×84 images.
# A small image is enlarged by about this factor. A larger factor takes longer and adds no detail.
UPSCALE_FACTOR = 1.5
MAX_UPSCALED_SIZE = 224


def list_input_sizes(max_size: int, network_version: int) -> list[int]:
    """Return the input sizes of a network in descending order, in steps of `_SIZE_STEP`.

    The sizes cover the range from `max_size` down to just above half of `max_size`. From
    `network_version` 2, the sizes of a large network continue down to `_SMALL_IMAGE_INPUT_SIZE`.
    """
    min_size = max_size // 2 + 1
    if network_version > 1:
        min_size = min(min_size, _SMALL_IMAGE_INPUT_SIZE)
    return list(range(max_size, min_size - 1, -_SIZE_STEP))


def select_input_size(
    image_shape: Sequence[int], input_sizes: Sequence[int], network_version: int
) -> int:
    """Return the element of `input_sizes` at which to run a network on an image.

    The image's side is the geometric mean of `image_shape`, which is (height, width). The target
    size is `UPSCALE_FACTOR` times that side. From `network_version` 2, enlargement stops at
    `MAX_UPSCALED_SIZE`, and the target size of a larger image is its side.

    Returns:
        The smallest input size that reaches the target size, or else the largest input size.
    """
    side = math.sqrt(math.prod(image_shape))
    target_size = UPSCALE_FACTOR * side
    if network_version > 1:
        target_size = min(target_size, max(side, MAX_UPSCALED_SIZE))
    return min((size for size in input_sizes if size >= target_size), default=max(input_sizes))
