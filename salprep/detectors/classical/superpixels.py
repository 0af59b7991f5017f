"""The graph of superpixels on which the classical detectors work."""

import cv2
import numpy as np

from salprep.detectors.classical.frame import measure_frame
from salprep.detectors.classical.graph_kernels import (
    compute_adjacency,
    compute_mean_min_distance,
    compute_pairwise_distances,
    compute_two_hop_adjacency,
)
from salprep.detectors.classical.regions import compute_region_means
from salprep.detectors.classical.shortest_paths import compute_shortest_paths
from salprep.detectors.classical.slic import compute_slic_labels
from salprep.io.transforms import convert_to_uint8, resize_image

DEFAULT_SUPERPIXEL_COUNT = 200  # The number that RBD's authors use.

# RBD's authors chose their constants for images of 400×300 pixels. A larger image is scaled down to
# this area, because more pixels take more time and do not improve the map.
_REFERENCE_AREA = 400 * 300
_REFERENCE_BORDER_WIDTH = 8  # In pixels, for an image of the reference area.
_MIN_SIDE_LENGTH = 32


class SuperpixelGraph:
    """The superpixels of an image, with their colours, positions and adjacency.

    Args:
        image: A (height, width, 3) uint8 RGB image.
        superpixel_count: The approximate number of superpixels.

    Attributes:
        image: The image after resizing, and after cropping any frame.
        labels: The superpixel index of each pixel of `image`.
        node_count: The actual number of superpixels.
        lab_colors: The (node_count, 3) mean colours, in the Lab colour space.
        centroids: The (node_count, 2) mean positions as (y, x), from 0 to 1.
        color_distances: The (node_count, node_count) distances between `lab_colors`.
        spatial_distances: The (node_count, node_count) distances between `centroids`.
        adjacency: The (node_count, node_count) boolean matrix of the superpixels that touch. Its
            diagonal is True.
        two_hop_adjacency: The (node_count, node_count) boolean matrix of the superpixels that are
            at most two edges apart in `adjacency`.
        side_masks: The (4, node_count) boolean masks of the superpixels at the top, bottom, left
            and right sides of the image.
        border_mask: The (node_count,) boolean mask of the superpixels at any side.
    """

    def __init__(self, image: np.ndarray, superpixel_count: int = DEFAULT_SUPERPIXEL_COUNT) -> None:
        self._original_shape = image.shape[:2]
        resized_image = _resize_to_working_size(image)
        height, width = resized_image.shape[:2]
        self._frame = frame = measure_frame(resized_image)
        self.image = resized_image[
            frame.top : height - frame.bottom, frame.left : width - frame.right
        ]

        self.labels = compute_slic_labels(_convert_to_lab(self.image), superpixel_count)
        self.node_count = int(self.labels.max()) + 1
        means = compute_region_means(self.image.transpose(2, 0, 1), self.labels, self.node_count)
        mean_colors, mean_positions = means[:, :3], means[:, 3:]
        self.lab_colors = cv2.cvtColor(mean_colors[None] / 255, cv2.COLOR_RGB2Lab)[0]
        self.centroids = mean_positions / (np.array(self.labels.shape, np.float32) - 1)

        self.color_distances = compute_pairwise_distances(self.lab_colors)
        self.spatial_distances = compute_pairwise_distances(self.centroids)
        self.adjacency = compute_adjacency(self.labels, self.node_count)
        self.two_hop_adjacency = compute_two_hop_adjacency(self.adjacency)
        self.side_masks = _compute_side_masks(self.labels, self.node_count)
        self.border_mask = self.side_masks.any(axis=0)

    def compute_texture_contrast(self, adjacency: np.ndarray) -> float:
        """Return the mean colour distance from a node to its closest neighbour in `adjacency`."""
        return compute_mean_min_distance(self.color_distances, adjacency)

    def compute_geodesic_distances(
        self, clique_mask: np.ndarray, max_distance: float = 1e8
    ) -> np.ndarray:
        """Compute the minimum total change of colour along a path between each pair of nodes.

        The image's texture contrast is subtracted from the cost of each edge, so that the small
        differences within a textured region, such as grass, do not add up to a large distance.

        Args:
            clique_mask: The (node_count,) boolean mask of the superpixels that count as adjacent
                to one another even if they do not touch.
            max_distance: The distance up to which the results are exact. For a larger distance, the
                result is only guaranteed to exceed `max_distance`.

        Returns:
            A (node_count, node_count) float32 matrix.
        """
        texture_contrast = self.compute_texture_contrast(self.two_hop_adjacency)
        costs = np.maximum(self.color_distances - texture_contrast, 0)
        adjacency = self.adjacency | (clique_mask[:, None] & clique_mask)
        return compute_shortest_paths(costs, adjacency, max_distance)

    def render_map(self, saliency: np.ndarray) -> np.ndarray:
        """Convert the saliency of each superpixel to a saliency map.

        Args:
            saliency: A (node_count,) array of values from 0 to 1.

        Returns:
            A uint8 map with the height and width of the original image. If a frame was cropped
            from the image, the frame's pixels are 0.
        """
        cropped_map = convert_to_uint8(saliency).take(self.labels)
        top, bottom, left, right = self._frame
        padded_map = cv2.copyMakeBorder(cropped_map, top, bottom, left, right, cv2.BORDER_CONSTANT)
        return resize_image(padded_map, *self._original_shape)


def _resize_to_working_size(image: np.ndarray) -> np.ndarray:
    """Return `image` scaled down to about `_REFERENCE_AREA` pixels, if its area is larger.

    A side that would be shorter than `_MIN_SIDE_LENGTH` is enlarged to that length.
    """
    height, width = image.shape[:2]
    scale = min(1.0, np.sqrt(_REFERENCE_AREA / (height * width)))
    new_height = max(_MIN_SIDE_LENGTH, round(height * scale))
    new_width = max(_MIN_SIDE_LENGTH, round(width * scale))
    return resize_image(image, new_height, new_width)


def _convert_to_lab(image: np.ndarray) -> np.ndarray:
    """Convert the uint8 RGB `image` to a (3, height, width) float32 array of Lab channels."""
    # OpenCV converts uint8 much faster than float32, and uint8 is precise enough for clustering.
    lab_image = np.array(cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2Lab)), np.float32)
    lab_image[0] *= 100 / 255  # For uint8, OpenCV scales the lightness from [0, 100] to [0, 255].
    return lab_image


def _compute_side_masks(labels: np.ndarray, node_count: int) -> np.ndarray:
    """Return (4, node_count) masks of the superpixels near the top, bottom, left and right sides.

    `labels` holds the superpixel index of each pixel. A superpixel is near a side if it reaches a
    margin of `_REFERENCE_BORDER_WIDTH` pixels, scaled to the size of the image.
    """
    width = max(1, round(_REFERENCE_BORDER_WIDTH * np.sqrt(labels.size / _REFERENCE_AREA)))
    margins = labels[:width], labels[-width:], labels[:, :width], labels[:, -width:]
    side_masks = np.zeros((len(margins), node_count), bool)
    for side_mask, margin_labels in zip(side_masks, margins, strict=True):
        side_mask[margin_labels] = True
    return side_masks
