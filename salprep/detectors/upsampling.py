"""Enlargement of a network's saliency map, so that its edges follow the edges of the photo.

The method is the fast guided filter (He and Sun, 2015). At the map's resolution, the saliency near
each pixel is fitted as a linear function of colour. The functions are then interpolated and applied
to the photo's pixels. The filter works on logits, so that the sigmoid removes its halos.
"""

from itertools import permutations

import cv2
import numpy as np
from numba import njit

from salprep.io.transforms import resize_image

WINDOW_SIZE = 7  # In pixels of the map.
# The fit ignores colour differences whose variance within a window is well below this value.
REGULARIZATION = 1e-3 * 255**2
_SAMPLES_PER_SIDE = 2  # The fit samples a large photo at 2×2 positions in each pixel of the map.

# The uint8 level `level` stands for the probability (level + 0.5) / 256, whose logit is finite.
_LOGIT_BY_LEVEL = np.log((np.arange(256) + 0.5) / (255.5 - np.arange(256))).astype(np.float32)
# A table replaces the sigmoid, which would take most of the time for a large photo.
_MAX_LOGIT = 8
_TABLE_LOGITS = np.linspace(-_MAX_LOGIT, _MAX_LOGIT, 4096)
_SIGMOID_TABLE = (256 / (1 + np.exp(-_TABLE_LOGITS))).astype(np.uint8)


def upsample_map(saliency_map: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Resize `saliency_map` to the size of `image`, and align the map's edges with the image's.

    Args:
        saliency_map: A 2-D uint8 map of the whole image, with any aspect ratio.
        image: A (height, width, 3) uint8 RGB image.

    Returns:
        A (height, width) uint8 map. If neither side of `image` is longer than the same side of
        `saliency_map`, the map is only resized.
    """
    height, width = image.shape[:2]
    fit_shape = min(height, saliency_map.shape[0]), min(width, saliency_map.shape[1])
    saliency_map = resize_image(saliency_map, *fit_shape)
    if fit_shape == (height, width):
        return saliency_map
    small_image = _shrink_image(image, *fit_shape)
    coefficients = _fit_coefficients(_LOGIT_BY_LEVEL[saliency_map], small_image)
    # Only the width is enlarged here. Enlarging the height too would take 16 bytes for each pixel.
    wide_coefficients = np.stack([resize_image(plane, len(plane), width) for plane in coefficients])
    return _apply_coefficients(wide_coefficients, np.ascontiguousarray(image))


def _shrink_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize `image` to `height` × `width` pixels, without reading all pixels of a large image."""
    sample_height, sample_width = _SAMPLES_PER_SIDE * height, _SAMPLES_PER_SIDE * width
    if image.shape[0] > sample_height and image.shape[1] > sample_width:
        image = cv2.resize(image, (sample_width, sample_height))
    return resize_image(image, height, width)


def _average_windows(planes: np.ndarray) -> np.ndarray:
    """Replace each value of the (..., height, width) `planes` by the mean of its window."""
    means = np.empty_like(planes)
    for index in np.ndindex(planes.shape[:-2]):
        cv2.blur(planes[index], (WINDOW_SIZE, WINDOW_SIZE), dst=means[index])
    return means


def _fit_coefficients(logits: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Fit `logits` as a linear function of colour in the window around each pixel.

    Args:
        logits: A (height, width) float32 array.
        image: A (height, width, 3) uint8 RGB image.

    Returns:
        A (4, height, width) float32 array with the slopes for red, green and blue, and the
        intercept. Each value is the mean over all windows that contain the pixel.
    """
    colors = np.array(cv2.split(image), np.float32)
    mean_colors, mean_logits = _average_windows(colors), _average_windows(logits)
    logit_covariance = _average_windows(colors * logits) - mean_colors * mean_logits
    color_covariance = _average_windows(colors[:, None] * colors)
    color_covariance -= mean_colors[:, None] * mean_colors
    color_covariance[np.diag_indices(3)] += REGULARIZATION
    slopes = _solve_linear_systems(color_covariance, logit_covariance)
    intercepts = mean_logits - (slopes * mean_colors).sum(axis=0)
    return _average_windows(np.concatenate([slopes, intercepts[None]]))


def _solve_linear_systems(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve a positive definite 3×3 linear system at each pixel, by Gauss–Jordan elimination.

    `np.linalg.solve` takes several times as long for so many small systems.

    Args:
        matrices: A (3, 3, height, width) array, which is overwritten.
        vectors: The (3, height, width) right-hand sides, which are overwritten.

    Returns:
        The (3, height, width) solutions.
    """
    for pivot_index, row_index in permutations(range(3), 2):
        factors = matrices[row_index, pivot_index] / matrices[pivot_index, pivot_index]
        matrices[row_index] -= factors * matrices[pivot_index]
        vectors[row_index] -= factors * vectors[pivot_index]
    return vectors / matrices[np.diag_indices(3)]


@njit(cache=True, nogil=True, fastmath=True)
def _apply_coefficients(coefficients: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Compute the saliency of each pixel of `image` from the pixel's colour.

    Args:
        coefficients: The result of `_fit_coefficients`, resized to the width of `image`. Its rows
            are interpolated linearly to the height of `image`.
        image: A (height, width, 3) uint8 RGB image.

    Returns:
        A (height, width) uint8 map.
    """
    height, width, _ = image.shape
    row_count = coefficients.shape[1]
    saliency_map = np.empty((height, width), np.uint8)
    logits = np.empty(width, np.float32)
    table_scale = np.float32(len(_SIGMOID_TABLE) / (2 * _MAX_LOGIT))
    for y in range(height):
        row_position = max(0, (y + 0.5) * row_count / height - 0.5)
        upper_row = int(row_position)
        lower_row = min(upper_row + 1, row_count - 1)
        lower_weight = np.float32(row_position - upper_row)
        colors = image[y].ravel()
        for x in range(width):
            upper_logit = coefficients[3, upper_row, x]
            lower_logit = coefficients[3, lower_row, x]
            for channel in range(3):
                color = np.float32(colors[3 * x + channel])
                upper_logit += coefficients[channel, upper_row, x] * color
                lower_logit += coefficients[channel, lower_row, x] * color
            logits[x] = upper_logit + lower_weight * (lower_logit - upper_logit)
        for x in range(width):
            table_index = int((logits[x] + np.float32(_MAX_LOGIT)) * table_scale)
            saliency_map[y, x] = _SIGMOID_TABLE[min(max(table_index, 0), len(_SIGMOID_TABLE) - 1)]
    return saliency_map
