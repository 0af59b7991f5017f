"""Sums and means of an image's pixels over each region of a label image."""

import numpy as np
from numba import njit


def compute_region_means(image: np.ndarray, labels: np.ndarray, region_count: int) -> np.ndarray:
    """Compute the mean value and the centroid of each region of an image.

    Args:
        image: A (3, height, width) array.
        labels: The (height, width) region index of each pixel.
        region_count: The number of regions.

    Returns:
        A (region_count, 5) float32 array. The columns are the means of the three channels, the
        mean y coordinate and the mean x coordinate.
    """
    sums = compute_region_sums(image, labels, region_count)
    pixel_counts = sums[:, 5:]
    return (sums[:, :5] / pixel_counts).astype(np.float32)


@njit(cache=True, nogil=True)
def compute_region_sums(image: np.ndarray, labels: np.ndarray, region_count: int) -> np.ndarray:
    """Sum the pixels of the (3, height, width) `image` over each region of `labels`.

    Returns:
        A (region_count, 6) array. The columns are the sums of the three channels, the sum of y, the
        sum of x and the pixel count.
    """
    sums = np.zeros((region_count, 6))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = np.uint32(labels[y, x])  # Unsigned indices skip Numba's check for negatives.
            for channel in range(3):
                sums[label, channel] += image[channel, y, x]
            sums[label, 3] += y
            sums[label, 4] += x
            sums[label, 5] += 1
    return sums
