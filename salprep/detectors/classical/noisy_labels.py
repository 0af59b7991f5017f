"""The four classical detectors whose maps are the noisy labels on which MNL trains."""

import numpy as np

from salprep.detectors.classical.graph_kernels import compute_two_hop_adjacency
from salprep.detectors.classical.rbd import compute_rbd_saliency
from salprep.detectors.classical.scaling import normalize_min_max
from salprep.detectors.classical.superpixels import SuperpixelGraph

_AFFINITY_DECAY = 10
_RANKING_ALPHA = 0.99


def compute_noisy_labels(image: np.ndarray) -> np.ndarray:
    """Run RBD, manifold ranking, geodesic saliency and the Markov chain detector on an image.

    Args:
        image: A (height, width, 3) uint8 RGB image.

    Returns:
        A (4, height, width) uint8 array with one saliency map per detector, in the order above.
    """
    graph = SuperpixelGraph(image)
    saliencies = [
        compute_rbd_saliency(graph),
        _compute_manifold_ranking_saliency(graph),
        _compute_geodesic_saliency(graph),
        _compute_markov_chain_saliency(graph),
    ]
    return np.stack([graph.render_map(saliency) for saliency in saliencies])


def _compute_affinity(graph: SuperpixelGraph) -> np.ndarray:
    """Return the (node_count, node_count) colour similarity of nearby nodes in `graph`.

    The similarity is 0 for nodes that are more than two edges apart, and on the diagonal. All
    superpixels at the image border count as adjacent to one another.
    """
    adjacency = graph.adjacency | np.outer(graph.border_mask, graph.border_mask)
    is_nearby = compute_two_hop_adjacency(adjacency)
    np.fill_diagonal(is_nearby, False)
    normalized_distances = normalize_min_max(graph.color_distances[is_nearby])
    affinity = np.zeros(is_nearby.shape)
    affinity[is_nearby] = np.exp(-_AFFINITY_DECAY * normalized_distances)
    return affinity


def _compute_manifold_ranking_saliency(graph: SuperpixelGraph) -> np.ndarray:
    """Score each node of `graph` by manifold ranking (MR; Yang et al., CVPR 2013).

    The first stage estimates the foreground as the nodes that are dissimilar to all four sides of
    the image. The second stage ranks every node by its similarity to the estimated foreground.
    """
    affinity = _compute_affinity(graph)
    ranking_matrix = np.linalg.inv(np.diag(affinity.sum(axis=1)) - _RANKING_ALPHA * affinity)
    np.fill_diagonal(ranking_matrix, 0)
    side_dissimilarities = [
        1 - normalize_min_max(ranking_matrix @ side_mask) for side_mask in graph.side_masks
    ]
    initial_saliency = np.prod(side_dissimilarities, axis=0)
    foreground_mask = initial_saliency >= initial_saliency.mean()
    return normalize_min_max(ranking_matrix @ foreground_mask)


def _compute_geodesic_saliency(graph: SuperpixelGraph) -> np.ndarray:
    """Score each node of `graph` by its geodesic distance to the border (GS; Wei et al., 2012)."""
    # A border superpixel whose colour differs from the rest of the border probably belongs to an
    # object that extends beyond the image, so it does not count as background.
    border_contrast = graph.color_distances[:, graph.border_mask].mean(axis=1)
    contrast_within_border = border_contrast[graph.border_mask]
    max_contrast = contrast_within_border.mean() + contrast_within_border.std() + 1e-3
    background_mask = graph.border_mask & (border_contrast <= max_contrast)
    distances = graph.compute_geodesic_distances(background_mask)[:, background_mask].min(axis=1)
    # Clipping at the 98th percentile stops a few outliers from darkening the rest of the map.
    return normalize_min_max(np.minimum(distances, np.percentile(distances, 98)))


def _compute_markov_chain_saliency(graph: SuperpixelGraph) -> np.ndarray:
    """Score each node of `graph` by a random walk's absorption time (MC; Jiang et al., ICCV 2013).

    The absorbing states are copies of the superpixels at the border. A walk that starts in a
    salient region takes many steps to reach an absorbing state.
    """
    affinity = _compute_affinity(graph) + np.eye(graph.node_count)
    # The second term counts the edges to the absorbing states.
    degrees = affinity.sum(axis=1) + affinity[:, graph.border_mask].sum(axis=1)
    return normalize_min_max(np.linalg.solve(np.diag(degrees) - affinity, degrees))
