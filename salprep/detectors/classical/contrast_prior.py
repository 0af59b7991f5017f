"""The contrast prior: a coarse saliency map that RFCN takes as a fourth input channel."""

import cv2
import numpy as np

from salprep.detectors.classical.graph_kernels import compute_pairwise_distances
from salprep.detectors.classical.regions import compute_region_means
from salprep.detectors.classical.scaling import compute_gaussian_weights, normalize_min_max
from salprep.detectors.classical.superpixels import SuperpixelGraph
from salprep.io.transforms import resize_image

# The prior's side length in pixels. The resolution is low, because the prior takes as much time per
# pixel as RBD and only needs to be approximate.
_PRIOR_SIZE = 64
_SUPERPIXEL_COUNT = 100
_SPATIAL_SIGMA = 0.5
_CENTER_BIAS_SIGMA = 0.3


def compute_contrast_prior(image: np.ndarray) -> np.ndarray:
    """Return the sum of the colour, intensity and orientation contrast of `image`.

    The sum is weighted by a Gaussian that favours the centre of the image.

    Args:
        image: A (height, width, 3) uint8 RGB image.

    Returns:
        A (64, 64) uint8 saliency map.
    """
    graph = SuperpixelGraph(resize_image(image, _PRIOR_SIZE, _PRIOR_SIZE), _SUPERPIXEL_COUNT)
    spatial_weights = compute_gaussian_weights(graph.spatial_distances, _SPATIAL_SIGMA)
    intensity, color = graph.lab_colors[:, :1], graph.lab_colors[:, 1:]
    contrast = (
        _compute_contrast(color, spatial_weights)
        + _compute_contrast(intensity, spatial_weights)
        + _compute_contrast(_compute_orientation_features(graph), spatial_weights)
    )
    center_distances = np.linalg.norm(graph.centroids - 0.5, axis=1)
    center_bias = compute_gaussian_weights(center_distances, _CENTER_BIAS_SIGMA)
    return graph.render_map(normalize_min_max(contrast * center_bias))


def _compute_orientation_features(graph: SuperpixelGraph) -> np.ndarray:
    """Return the mean absolute image gradient of each superpixel in `graph`, in three directions.

    The result has the shape (node_count, 3), for the directions 0°, 60° and 120°.
    """
    gray_image = cv2.cvtColor(graph.image, cv2.COLOR_RGB2GRAY)
    x_gradient = cv2.Sobel(gray_image, cv2.CV_32F, dx=1, dy=0)
    y_gradient = cv2.Sobel(gray_image, cv2.CV_32F, dx=0, dy=1)
    angles = np.arange(3, dtype=np.float32)[:, None, None] * np.float32(np.pi / 3)
    gradients = np.abs(np.cos(angles) * x_gradient + np.sin(angles) * y_gradient)
    return compute_region_means(gradients, graph.labels, graph.node_count)[:, :3]


def _compute_contrast(features: np.ndarray, spatial_weights: np.ndarray) -> np.ndarray:
    """Return each node's weighted mean squared distance from all nodes, rescaled to [0, 1].

    Args:
        features: The (node_count, feature_count) vectors between which distances are measured.
        spatial_weights: The (node_count, node_count) weight of each pair of nodes in the mean.
    """
    weighted_distances = compute_pairwise_distances(features) ** 2 * spatial_weights
    return normalize_min_max(weighted_distances.sum(axis=1) / spatial_weights.sum(axis=1))
