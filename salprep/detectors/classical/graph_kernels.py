"""Numba kernels for the graph of superpixels.

Indices are cast to unsigned integers in inner loops, which removes Numba's check for negative
indices.
"""

import numpy as np
from numba import njit

from salprep.detectors.classical.intrinsics import select_minimum

_MAX_COLOR_DISTANCE = np.float32(1e3)  # Larger than any distance between two Lab colours.


@njit(cache=True, nogil=True)
def compute_adjacency(labels: np.ndarray, region_count: int) -> np.ndarray:
    """Find the regions of a label image that touch horizontally or vertically.

    Args:
        labels: The (height, width) region index of each pixel.
        region_count: The number of regions.

    Returns:
        A symmetric (region_count, region_count) boolean matrix whose diagonal is True.
    """
    adjacency = np.zeros((region_count, region_count), np.bool_)
    for y in range(labels.shape[0]):
        row, row_above = labels[y], labels[max(0, y - 1)]
        left_label = np.uint32(row[0])
        for x in range(len(row)):
            label = np.uint32(row[x])
            label_above = np.uint32(row_above[x])
            adjacency[label, left_label] = adjacency[left_label, label] = True
            adjacency[label, label_above] = adjacency[label_above, label] = True
            left_label = label
    np.fill_diagonal(adjacency, True)
    return adjacency


@njit(cache=True, nogil=True)
def compute_two_hop_adjacency(adjacency: np.ndarray) -> np.ndarray:
    """Return `adjacency @ adjacency` for the square boolean matrix `adjacency`.

    An element of the result is True if a path of two edges connects the two nodes. If the diagonal
    of `adjacency` is True, the result also includes the shorter paths.
    """
    reachable = np.zeros_like(adjacency)
    for source in range(len(adjacency)):
        reachable_from_source = reachable[source]
        for intermediate in range(len(adjacency)):
            if adjacency[source, intermediate]:
                adjacent_to_intermediate = adjacency[intermediate]
                for target in range(len(adjacency)):
                    reachable_from_source[target] |= adjacent_to_intermediate[target]
    return reachable


@njit(cache=True, nogil=True, fastmath=True)
def compute_pairwise_distances(points: np.ndarray) -> np.ndarray:
    """Compute the Euclidean distance between each pair of `points`.

    SciPy's `cdist` is several times slower, and is slow to import.

    Args:
        points: A (point_count, dimension_count) array.

    Returns:
        A (point_count, point_count) float32 matrix.
    """
    distances = np.zeros((len(points), len(points)), np.float32)
    coordinates_by_dimension = np.ascontiguousarray(points.T)
    for source in range(len(points)):
        row = distances[source]
        for coordinates in coordinates_by_dimension:
            source_coordinate = coordinates[source]
            for target in range(len(points)):
                row[target] += (coordinates[target] - source_coordinate) ** 2
        for target in range(len(points)):
            row[target] = np.sqrt(row[target])
    return distances


@njit(cache=True, nogil=True, fastmath=True)
def compute_mean_min_distance(distances: np.ndarray, adjacency: np.ndarray) -> float:
    """Return the mean, over all nodes, of the distance from a node to its closest adjacent node.

    Args:
        distances: A (node_count, node_count) float32 matrix.
        adjacency: A (node_count, node_count) boolean matrix. Its diagonal is ignored.
    """
    total = 0.0
    for node in range(len(adjacency)):
        min_distance = _MAX_COLOR_DISTANCE
        for neighbor in range(len(adjacency)):
            distance = distances[node, neighbor]
            is_neighbor = adjacency[node, neighbor] & (node != neighbor)
            min_distance = select_minimum(
                min_distance, distance if is_neighbor else _MAX_COLOR_DISTANCE
            )
        total += float(min_distance)
    return total / len(adjacency)
