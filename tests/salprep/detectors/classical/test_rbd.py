"""RBD, with a direct implementation of the paper's equations as the reference."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage.filters import threshold_otsu

from salprep.detectors.classical.rbd import compute_rbd_saliency
from salprep.detectors.classical.scaling import normalize_min_max
from salprep.io.transforms import convert_to_uint8


def compute_truncated_gaussian(distances, sigma):
    """Return a Gaussian of `distances`, or 0 for a distance of more than 3 times `sigma`."""
    return np.exp(-(distances**2) / (2 * sigma**2)) * (distances <= 3 * sigma)


def compute_reference_saliency(graph):
    """Compute the saliency of each node of `graph` directly from the RBD paper's equations."""
    color_distances = cdist(graph.lab_colors, graph.lab_colors)
    edge_distances = np.sort(color_distances[np.triu(graph.adjacency, 1)])
    top_contrast = edge_distances[-round(len(edge_distances) / 100) :].mean()
    texture_contrast = graph.compute_texture_contrast(graph.adjacency)
    geodesic_sigma = max(5, min(10, 3 * texture_contrast, top_contrast / 10))
    neighbor_sigma = min(20, 3 * texture_contrast, top_contrast / 5)

    geodesic_distances = graph.compute_geodesic_distances(graph.border_mask)
    membership = compute_truncated_gaussian(geodesic_distances, geodesic_sigma)
    connectivity = membership[:, graph.border_mask].sum(axis=1) / np.sqrt(membership.sum(axis=1))
    background_probability = 1 - compute_truncated_gaussian(connectivity, 1)
    background_weights = 5 * np.where(connectivity > 3, 1000, background_probability)

    spatial_weights = compute_truncated_gaussian(cdist(graph.centroids, graph.centroids), 0.4)
    contrast = normalize_min_max((color_distances * spatial_weights) @ background_probability)
    quantized_contrast = convert_to_uint8(contrast)
    foreground_weights = contrast * (quantized_contrast > threshold_otsu(quantized_contrast))

    is_neighbor = graph.two_hop_adjacency | np.outer(graph.border_mask, graph.border_mask)
    similarity = compute_truncated_gaussian(color_distances, neighbor_sigma) * is_neighbor
    smoothness_weights = similarity + 0.1 * graph.adjacency
    diagonal = smoothness_weights.sum(axis=1) + background_weights + foreground_weights
    saliency = np.linalg.solve(np.diag(diagonal) - smoothness_weights, foreground_weights)
    return normalize_min_max(saliency)


def test_compute_rbd_saliency_matches_reference_least_squares_solution(graph):
    expected = compute_reference_saliency(graph)
    assert compute_rbd_saliency(graph) == pytest.approx(expected, abs=1e-3)
