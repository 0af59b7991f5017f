"""Detection of a frame, such as a black margin, around a photo.

The classical detectors assume that the image border shows the background. A frame violates that
assumption, so the frame is cropped before detection.
"""

from typing import NamedTuple

import cv2
import numpy as np

# The maximum width of a frame, relative to the square root of the image's area.
_MAX_RELATIVE_WIDTH = 30 / np.sqrt(400 * 300)
# A row or column is a frame line if more than this fraction of its pixels are edge pixels.
_MIN_EDGE_FRACTION = 0.6
_CANNY_THRESHOLDS = 80, 200


class FrameWidths(NamedTuple):
    """The width of a frame on each side of an image, in pixels."""

    top: int
    bottom: int
    left: int
    right: int


def measure_frame(image: np.ndarray) -> FrameWidths:
    """Measure the width of the frame, such as a black margin, on each side of `image`.

    A frame is reported only if at least two sides of `image` have a long straight edge nearby,
    because a single straight edge is more likely to be a horizon or a table. A side with no
    straight edge is then assigned the largest width that was measured on any side.

    Args:
        image: A (height, width, 3) uint8 RGB image.

    Returns:
        The number of pixels to crop from each side. All four are 0 if `image` has no frame.
    """
    height, width = image.shape[:2]
    max_width = min(round(_MAX_RELATIVE_WIDTH * np.sqrt(height * width)), height // 4, width // 4)
    gray_image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    edges = cv2.Canny(gray_image, *_CANNY_THRESHOLDS, L2gradient=True)
    # Flipping and transposing `edges` moves each side to the top.
    widths = FrameWidths(
        top=_measure_top_width(edges, max_width),
        bottom=_measure_top_width(edges[::-1], max_width),
        left=_measure_top_width(edges.T, max_width),
        right=_measure_top_width(edges.T[::-1], max_width),
    )
    if np.count_nonzero(widths) < 2:
        return FrameWidths(0, 0, 0, 0)
    return FrameWidths(*(side_width or max(widths) for side_width in widths))


def _measure_top_width(edges: np.ndarray, max_width: int) -> int:
    """Return the width in pixels of the frame at the top of an image, or 0 if there is no frame.

    Args:
        edges: The image's Canny edge map, with 255 for an edge pixel and 0 for any other pixel.
        max_width: The number of rows to search for the frame's inner edge.
    """
    is_frame_line = edges[:max_width].sum(axis=1) > 255 * _MIN_EDGE_FRACTION * edges.shape[1]
    line_indices = np.flatnonzero(is_frame_line)
    if len(line_indices) == 0:
        return 0
    # Adding 1 converts the last line's index to a row count. Another row is added, because Canny
    # may mark the row on either side of the edge.
    return int(line_indices[-1]) + 2
