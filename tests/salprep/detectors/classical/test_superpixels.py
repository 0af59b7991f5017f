"""The superpixel graph and its Numba kernels, with NumPy and SciPy as the reference."""

import numpy as np
import pytest
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra
from scipy.spatial.distance import cdist

from salprep.detectors.classical.regions import compute_region_means
from salprep.detectors.classical.superpixels import SuperpixelGraph


@pytest.fixture
def disk_image():
    """A disk with the value 200 on a background with the value 0."""
    image = np.zeros((120, 160, 3), np.uint8)
    y, x = np.mgrid[-60:60, -80:80]
    image[np.hypot(y, x) < 37] = 200
    return image


def compute_reference_geodesic_distances(graph):
    """Compute the geodesic distance between each pair of nodes in `graph` with SciPy's Dijkstra."""
    color_distances = cdist(graph.lab_colors, graph.lab_colors)
    is_neighbor = graph.two_hop_adjacency & ~np.eye(graph.node_count, dtype=bool)
    texture_contrast = np.where(is_neighbor, color_distances, np.inf).min(axis=1).mean()
    has_edge = graph.adjacency | np.outer(graph.border_mask, graph.border_mask)
    costs = np.where(has_edge, np.maximum(color_distances - texture_contrast, 0), np.inf)
    return dijkstra(csgraph_from_dense(costs, null_value=np.inf))


def test_node_count_is_close_to_requested_count(disk_image):
    assert 80 <= SuperpixelGraph(disk_image, 100).node_count <= 120


def test_superpixels_do_not_cross_color_edge(disk_image):
    graph = SuperpixelGraph(disk_image, 100)
    means = compute_region_means(disk_image.transpose(2, 0, 1), graph.labels, graph.node_count)
    # A superpixel that crossed the edge of the disk would have a mean between 0 and 200.
    assert set(means[:, 0]) == {0, 200}


def test_adjacency_matches_labels_of_neighboring_pixels(graph):
    labels = graph.labels
    is_touching = np.eye(graph.node_count, dtype=bool)
    is_touching[labels[1:], labels[:-1]] = True
    is_touching[labels[:, 1:], labels[:, :-1]] = True
    assert np.array_equal(graph.adjacency, is_touching | is_touching.T)


def test_two_hop_adjacency_matches_matrix_product(graph):
    assert np.array_equal(graph.two_hop_adjacency, graph.adjacency @ graph.adjacency)


def test_color_distances_match_scipy(graph):
    expected = cdist(graph.lab_colors, graph.lab_colors)
    np.testing.assert_allclose(graph.color_distances, expected, rtol=0, atol=1e-4)


def test_compute_geodesic_distances_matches_dijkstra(graph):
    actual = graph.compute_geodesic_distances(graph.border_mask)
    expected = compute_reference_geodesic_distances(graph)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)


def test_compute_geodesic_distances_matches_dijkstra_up_to_max_distance(graph):
    actual = graph.compute_geodesic_distances(graph.border_mask, max_distance=15)
    expected = compute_reference_geodesic_distances(graph)
    np.testing.assert_allclose(actual.clip(max=15), expected.clip(max=15), rtol=0, atol=1e-3)
