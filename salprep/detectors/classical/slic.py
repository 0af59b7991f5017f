"""Superpixels by simple linear iterative clustering (SLIC; Achanta et al., 2012).

The Numba kernels release the GIL, so that threads can process images in parallel. Indices are cast
to unsigned integers in inner loops, which removes Numba's check for negative indices.
"""

import numpy as np
from numba import njit

from salprep.detectors.classical.components import label_connected_components
from salprep.detectors.classical.intrinsics import select_minimum
from salprep.detectors.classical.regions import compute_region_sums

_COMPACTNESS = 20.0
_MAX_ITERATIONS = 10
# Clustering stops after an iteration that reassigns at most this fraction of the pixels.
_CONVERGENCE_FRACTION = 0.02
_STRIP_WIDTH = 8  # The number of float32 values in an AVX2 vector.
_NO_CLUSTER = np.int32(-1)
_MAX_DISTANCE = np.float32(1e30)


def compute_slic_labels(lab_image: np.ndarray, superpixel_count: int) -> np.ndarray:
    """Divide an image into connected superpixels.

    Args:
        lab_image: A (3, height, width) float32 image in the Lab colour space.
        superpixel_count: The approximate number of superpixels.

    Returns:
        The (height, width) int32 superpixel index of each pixel, numbered consecutively from 0.
    """
    _, height, width = lab_image.shape
    grid_step = np.sqrt(height * width / superpixel_count)
    row_count = min(max(round(height / grid_step), 1), height)
    column_count = min(max(round(width / grid_step), 1), width)
    labels = _cluster_pixels(lab_image, row_count, column_count, grid_step)
    min_area = int(grid_step**2 / 4)  # A quarter of the area of a grid cell.
    return label_connected_components(labels, min_area)


@njit(cache=True, nogil=True)
def _convert_to_strips(lab_image: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rearrange an image's pixels into vertical strips that are `_STRIP_WIDTH` pixels wide.

    The rows of a strip are contiguous in memory, so a rectangle of the image takes a few long loops
    instead of one short loop for each row.

    Args:
        lab_image: A (3, height, width) float32 image in the Lab colour space.
        labels: The (height, width) int32 cluster index of each pixel.

    Returns:
        The (5, pixel_count) features L, a, b, y and x, and the (pixel_count,) labels, both in the
        order of `_get_pixel_index`. The pixels that pad the last strip have the value −1.
    """
    height, width = labels.shape
    pixel_count = (width + _STRIP_WIDTH - 1) // _STRIP_WIDTH * _STRIP_WIDTH * height
    features = np.full((5, pixel_count), -1, np.float32)
    strip_labels = np.full(pixel_count, _NO_CLUSTER, np.int32)
    for y in range(height):
        for x in range(width):
            index = _get_pixel_index(y, x, height)
            for channel in range(3):
                features[channel, index] = lab_image[channel, y, x]
            features[3, index] = y
            features[4, index] = x
            strip_labels[index] = labels[y, x]
    return features, strip_labels


@njit(cache=True, nogil=True, inline="always")
def _get_pixel_index(y: int, x: int, height: int) -> np.uint64:
    """Return the index of the pixel (`y`, `x`) in the strips of an image with `height` rows."""
    return np.uint64((x // _STRIP_WIDTH * height + y) * _STRIP_WIDTH + x % _STRIP_WIDTH)


@njit(cache=True, nogil=True, fastmath=True)
def _find_nearest_centers(
    features: np.ndarray, height: int, centers: np.ndarray, grid_step: float
) -> np.ndarray:
    """Find the cluster centre that is nearest to each pixel in colour and position.

    Args:
        features: The (5, pixel_count) features from `_convert_to_strips`.
        height: The number of rows of the image.
        centers: The (cluster_count, 5) cluster centres, with the columns L, a, b, y and x.
        grid_step: The initial spacing of the centres, in pixels. A centre is compared only with
            the pixels within this horizontal and vertical distance.

    Returns:
        The (pixel_count,) index of each pixel's centre, or `_NO_CLUSTER` if no centre is in range.
    """
    pixel_count = features.shape[1]
    spatial_weight = np.float32((_COMPACTNESS / grid_step) ** 2)
    min_distances = np.full(pixel_count, _MAX_DISTANCE, np.float32)
    labels = np.full(pixel_count, _NO_CLUSTER, np.int32)
    for center_index in range(len(centers)):
        center_l, center_a, center_b, center_y, center_x = centers[center_index]
        left = max(0, int(center_x - grid_step + 0.5))
        right = min(pixel_count // height, int(center_x + grid_step + 1.5))
        top = max(0, int(center_y - grid_step + 0.5))
        bottom = min(height, int(center_y + grid_step + 1.5))
        for strip_left in range(left - left % _STRIP_WIDTH, right, _STRIP_WIDTH):
            start_index = _get_pixel_index(top, strip_left, height)
            for index in range(start_index, _get_pixel_index(bottom, strip_left, height)):
                y, x = features[3, index], features[4, index]
                color_distance = (
                    (features[0, index] - center_l) ** 2
                    + (features[1, index] - center_a) ** 2
                    + (features[2, index] - center_b) ** 2
                )
                spatial_distance = (y - center_y) ** 2 + (x - center_x) ** 2
                distance = color_distance + spatial_weight * spatial_distance
                is_in_range = (x >= np.float32(left)) & (x < np.float32(right))
                distance = distance if is_in_range else _MAX_DISTANCE
                # `center_index` only grows, so the maximum is the last centre that was closer. A
                # conditional assignment would compile to a slow masked store.
                is_closer = distance < min_distances[index]
                candidate = np.int32(center_index) if is_closer else _NO_CLUSTER
                labels[index] = np.maximum(labels[index], candidate)
                min_distances[index] = select_minimum(min_distances[index], distance)
    return labels


@njit(cache=True, nogil=True)
def _reassign_pixels(
    features: np.ndarray, new_labels: np.ndarray, labels: np.ndarray, sums: np.ndarray
) -> int:
    """Move pixels to the clusters in `new_labels`, and return the number of pixels that moved.

    Args:
        features: The (5, pixel_count) features from `_convert_to_strips`.
        new_labels: The result of `_find_nearest_centers`. A pixel with `_NO_CLUSTER` does not move.
        labels: The (pixel_count,) current cluster of each pixel, which is updated in place.
        sums: The clusters' sums from `compute_region_sums`, which are updated in place. Few pixels
            move, so an update is faster than recomputing the sums.
    """
    # The indices are collected without a branch, which the CPU would often mispredict.
    moved_indices = np.empty(len(labels), np.uint32)
    moved_count = 0
    for index in range(len(labels)):
        moved_indices[np.uint64(moved_count)] = index
        moved_count += (new_labels[index] != labels[index]) & (new_labels[index] != _NO_CLUSTER)
    for index in moved_indices[:moved_count]:
        old_label, new_label = np.uint32(labels[index]), np.uint32(new_labels[index])
        for column in range(5):
            sums[old_label, column] -= features[column, index]
            sums[new_label, column] += features[column, index]
        sums[old_label, 5] -= 1
        sums[new_label, 5] += 1
        labels[index] = new_label
    return moved_count


@njit(cache=True, nogil=True)
def _cluster_pixels(
    lab_image: np.ndarray, row_count: int, column_count: int, grid_step: float
) -> np.ndarray:
    """Cluster the pixels of `lab_image` by k-means, and return each pixel's cluster index.

    The initial clusters are the cells of a `row_count` × `column_count` grid. `grid_step` is the
    approximate side length of a cell, in pixels.
    """
    _, height, width = lab_image.shape
    grid_rows = (np.arange(height) * row_count // height).astype(np.int32)
    grid_columns = (np.arange(width) * column_count // width).astype(np.int32)
    labels = grid_rows.reshape(-1, 1) * np.int32(column_count) + grid_columns
    sums = compute_region_sums(lab_image, labels, row_count * column_count)
    features, strip_labels = _convert_to_strips(lab_image, labels)
    for _ in range(_MAX_ITERATIONS):
        # The last column of `sums` is the pixel count, which is 0 for an empty cluster.
        centers = (sums[:, :5] / np.maximum(sums[:, 5:], 1)).astype(np.float32)
        new_labels = _find_nearest_centers(features, height, centers, grid_step)
        moved_count = _reassign_pixels(features, new_labels, strip_labels, sums)
        if moved_count <= _CONVERGENCE_FRACTION * labels.size:
            break
    for y in range(height):
        for x in range(width):
            labels[y, x] = strip_labels[_get_pixel_index(y, x, height)]
    return labels
