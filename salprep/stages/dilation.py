"""The dilation stage: enlarges masks so that a background does not reveal the object's outline.

A mask is dilated by a Gaussian blur followed by a threshold.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from salprep.errors import InputError
from salprep.io.store import create_store, open_store, split_into_blocks, write_batches

BLUR_THRESHOLD = 0.5


@cache
def create_gaussian_kernel(radius_pixels: float) -> np.ndarray:
    """Return a 1-D Gaussian kernel for dilating a binary mask by `radius_pixels`.

    The standard deviation is chosen so that blurring a mask along both axes, and then thresholding
    it at BLUR_THRESHOLD, moves a straight edge outwards by `radius_pixels`.

    The kernel has a peak of 1 instead of a sum of 1. A wider kernel is therefore at least as large
    at every offset, so a larger dilation contains a smaller one. A normalized kernel would instead
    blur a small object to below the threshold.
    """
    # The imports are deferred, because they are slow and most commands dilate no masks.
    from scipy.optimize import brentq
    from scipy.special import ndtr

    def compute_threshold_residual(sigma: float) -> float:
        """Return the blurred value `radius_pixels` outside a straight edge, minus BLUR_THRESHOLD.

        The blur is a 2-D Gaussian with a peak of 1 and the standard deviation `sigma`. The result
        is 0 if the thresholded edge moves by exactly `radius_pixels`.
        """
        kernel_integral = 2 * np.pi * sigma**2
        foreground_fraction = ndtr(-radius_pixels / sigma)  # `ndtr` is the standard normal CDF.
        return kernel_integral * foreground_fraction - BLUR_THRESHOLD

    sigma = brentq(compute_threshold_residual, 0.01, radius_pixels + 1)
    half_width = np.ceil(5 * sigma)
    offsets = np.arange(-half_width, half_width + 1)
    return np.exp(-0.5 * (offsets / sigma) ** 2).astype(np.float32)


def dilate(mask: np.ndarray, radius: float) -> np.ndarray:
    """Binarize a saliency mask and enlarge its foreground.

    Args:
        mask: A uint8 array of shape (height, width). Values above 127 are foreground.
        radius: The distance by which a straight edge moves outwards, as a fraction of the shorter
            side of `mask`, from 0 to 0.5.

    Returns:
        A uint8 array of shape (height, width), with 255 for foreground and 0 for background. A
        pixel that is foreground in `mask`, or after dilation by a smaller `radius`, is foreground.

    Raises:
        InputError: `mask` has another dtype or shape, or `radius` is out of range.
    """
    if mask.dtype != np.uint8 or mask.ndim != 2:
        raise InputError(
            "Expected mask to be a uint8 array of shape (height, width), but got dtype "
            f"{mask.dtype} and shape {mask.shape}. Use 0 for background and 255 for foreground."
        )
    if not 0 <= radius <= 0.5:
        raise InputError(
            f"Expected radius to be from 0 to 0.5, but got {radius}. The radius is a fraction of "
            "the mask's shorter side."
        )
    kernel = create_gaussian_kernel(radius * min(mask.shape))
    binary_mask = (mask > 127).view(np.uint8)
    blurred_mask = cv2.sepFilter2D(
        binary_mask, cv2.CV_32F, kernel, kernel, borderType=cv2.BORDER_CONSTANT
    )
    return (blurred_mask > BLUR_THRESHOLD) * np.uint8(255)


def dilate_store(saliency_store_path: Path, output_path: Path, radius: float) -> None:
    """Write a dilated store with the result of `dilate` for each mask of a saliency store.

    Args:
        saliency_store_path: The store whose masks are dilated.
        output_path: The dilated store to write.
        radius: The dilation radius, as a fraction of the image side, from 0 to 0.5.

    Raises:
        InputError: The input is not a saliency store, or `output_path` cannot be written.
    """
    with (
        open_store(saliency_store_path, "saliency") as saliency_store,
        create_store(output_path, "dilated", {"radius": radius}, saliency_store) as store,
    ):
        masks = saliency_store["masks"]
        # Binary masks compress well. With one chunk for each mask, a random read stays fast.
        dilated_masks = store.create_dataset(
            "masks",
            masks.shape,
            np.uint8,
            chunks=(1, *masks.shape[1:]),
            compression="gzip",
            compression_opts=1,
        )
        batches = (
            [dilate(mask, radius) for mask in masks[block]] for block in split_into_blocks(masks)
        )
        write_batches(dilated_masks, batches, "dilate")
