"""The detector RBD: robust background detection (Zhu, Liang, Wei and Sun, CVPR 2014)."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.linalg.lapack import sposv
from threadpoolctl import ThreadpoolController

from salprep.detectors import Detector
from salprep.detectors.classical.scaling import compute_gaussian_weights, normalize_min_max
from salprep.detectors.classical.superpixels import DEFAULT_SUPERPIXEL_COUNT, SuperpixelGraph
from salprep.io.transforms import convert_to_uint8
from salprep.runtime.threads import map_in_threads

# In pixels. Smaller superpixels take much more time and add little accuracy.
_MIN_SUPERPIXEL_AREA = 30
_CONNECTIVITY_SIGMA = 1.0
_SPATIAL_SIGMA = 0.4
_BASE_SMOOTHNESS = 0.1  # Added to the smoothness weight of each adjacent pair of superpixels.
_BACKGROUND_TERM_WEIGHT = 5
# Above this boundary connectivity, a superpixel gets a weight that fixes its saliency near 0.
_CERTAIN_BACKGROUND_CONNECTIVITY = 3
_CERTAIN_BACKGROUND_WEIGHT = 1000


def load_rbd_detector(superpixels: int) -> Detector:
    """Return an RBD detector that divides each image into about `superpixels` superpixels."""
    thread_pools = ThreadpoolController()

    def detect_image(image: np.ndarray) -> np.ndarray:
        area = image.shape[0] * image.shape[1]
        # A small image gets fewer superpixels than requested, so that each has enough pixels.
        max_count = max(DEFAULT_SUPERPIXEL_COUNT, area // _MIN_SUPERPIXEL_AREA)
        graph = SuperpixelGraph(image, min(superpixels, max_count))
        return graph.render_map(compute_rbd_saliency(graph))

    def detect_images(images: Sequence[np.ndarray]) -> list[np.ndarray]:
        # Each core already processes one image, so extra BLAS threads would compete for the cores.
        with thread_pools.limit(limits=1, user_api="blas"):
            return map_in_threads(detect_image, images)

    return detect_images


def compute_rbd_saliency(graph: SuperpixelGraph) -> np.ndarray:
    """Compute the saliency of each superpixel with RBD.

    Args:
        graph: The superpixels of an image.

    Returns:
        A (node_count,) array of values from 0 to 1.
    """
    geodesic_sigma, neighbor_sigma = _estimate_color_sigmas(graph)
    connectivity = _compute_boundary_connectivity(graph, geodesic_sigma)
    background_probability = 1 - compute_gaussian_weights(connectivity, _CONNECTIVITY_SIGMA)
    foreground_weights = _compute_foreground_weights(graph, background_probability)
    is_certain_background = connectivity > _CERTAIN_BACKGROUND_CONNECTIVITY
    background_weights = _BACKGROUND_TERM_WEIGHT * np.where(
        is_certain_background, _CERTAIN_BACKGROUND_WEIGHT, background_probability
    )
    saliency = _optimize_saliency(graph, foreground_weights, background_weights, neighbor_sigma)
    return normalize_min_max(saliency)


def _estimate_color_sigmas(graph: SuperpixelGraph) -> tuple[float, float]:
    """Choose the σ of RBD's two Gaussian colour weights to suit the contrast in `graph`.

    Returns:
        The σ for geodesic distances, and the σ for colour distances between neighbours. Both are
        smaller for an image with low contrast.
    """
    # `edge_distances` holds each edge twice, and a zero for each node's distance from itself.
    edge_distances = np.sort(graph.color_distances.take(np.flatnonzero(graph.adjacency)))
    edge_count = (len(edge_distances) - graph.node_count) / 2
    # `top_contrast` is the mean colour distance of the 1% of edges with the largest distances.
    top_percentile_count = max(1, round(edge_count / 100))
    top_contrast = float(edge_distances[-2 * top_percentile_count :].mean())
    max_sigma = 3 * graph.compute_texture_contrast(graph.adjacency)
    geodesic_sigma = max(5.0, min(10.0, max_sigma, top_contrast / 10))
    # The lower bound avoids a σ of 0 for an image of one colour.
    neighbor_sigma = max(1e-3, min(20.0, max_sigma, top_contrast / 5))
    return geodesic_sigma, neighbor_sigma


def _compute_boundary_connectivity(graph: SuperpixelGraph, sigma: float) -> np.ndarray:
    """Return the boundary connectivity of each superpixel in `graph`, which is high for background.

    A superpixel's region consists of all superpixels, weighted by a Gaussian of their geodesic
    distance with the standard deviation `sigma`. The boundary connectivity is the region's length
    along the image border, divided by the square root of the region's area.
    """
    distances = graph.compute_geodesic_distances(graph.border_mask, max_distance=3 * sigma)
    region_membership = compute_gaussian_weights(distances, sigma)
    border_lengths = region_membership @ graph.border_mask.astype(np.float32)
    return border_lengths / np.sqrt(region_membership.sum(axis=1))


def _compute_foreground_weights(
    graph: SuperpixelGraph, background_probability: np.ndarray
) -> np.ndarray:
    """Return the colour contrast between each superpixel of `graph` and the nearby background.

    The contrast with another superpixel is weighted by that superpixel's `background_probability`.
    The results are rescaled to [0, 1], and the results up to Otsu's threshold are replaced by 0.
    """
    spatial_weights = compute_gaussian_weights(graph.spatial_distances, _SPATIAL_SIGMA)
    contrast = normalize_min_max((graph.color_distances * spatial_weights) @ background_probability)
    _, is_above_threshold = cv2.threshold(convert_to_uint8(contrast)[None], 0, 1, cv2.THRESH_OTSU)
    return contrast * is_above_threshold[0]


def _optimize_saliency(
    graph: SuperpixelGraph,
    foreground_weights: np.ndarray,
    background_weights: np.ndarray,
    neighbor_sigma: float,
) -> np.ndarray:
    """Solve RBD's least-squares problem, and return the saliency of each superpixel in `graph`.

    The cost is the sum of three squared terms:

    - The difference between each saliency and 1, weighted by `foreground_weights`.
    - The difference between each saliency and 0, weighted by `background_weights`.
    - The difference between the saliencies of two neighbours, weighted by a Gaussian of their
      colour distance with the standard deviation `neighbor_sigma`.
    """
    # Neighbours are at most two edges apart, or are both at the image border.
    is_neighbor = graph.two_hop_adjacency | (graph.border_mask[:, None] & graph.border_mask)
    similarity = compute_gaussian_weights(graph.color_distances, neighbor_sigma) * is_neighbor
    # The system matrix is the graph Laplacian of the neighbours' weights, with the foreground and
    # background weights added to its diagonal.
    matrix = np.float32(-_BASE_SMOOTHNESS) * graph.adjacency - similarity
    diagonal = background_weights + foreground_weights - matrix.sum(axis=1)
    matrix[np.diag_indices(graph.node_count)] += diagonal
    # LAPACK's Cholesky solver takes Fortran order, so passing the transpose avoids a copy.
    _, saliency, _ = sposv(matrix.T, foreground_weights, lower=True, overwrite_a=True)
    return saliency
