"""Label maps, in which a pixel's value identifies a region instead of measuring its saliency.

In this module, `values` is an integer array of shape (height, width), and `levels` is the sorted
array of its distinct values.
"""

from collections.abc import Sequence

import cv2
import numpy as np

# Values up to this limit are nearly black, so in a mask they are read as labels and not as greys.
MAX_LABEL_INDEX = 32
VOID_VALUES = (2**8 - 1, 2**16 - 1, 2**32 - 1)
_MIN_GRADIENT_LEVEL_COUNT = 8  # Fewer levels than this are never read as a smooth gradient.
_KERNEL = np.ones((3, 3), np.uint8)
_MAX_LISTED_VALUES = 12


class AmbiguousMaskError(ValueError):
    """A mask's values do not determine which pixels belong to the object."""

    def __init__(self, values: Sequence[object], reason: str) -> None:
        listing = ", ".join(map(str, values[:_MAX_LISTED_VALUES]))
        if len(values) > _MAX_LISTED_VALUES:
            listing += f" and {len(values) - _MAX_LISTED_VALUES} more"
        super().__init__(
            f"the mask has the values {listing}, which are ambiguous: {reason}. Save the mask "
            "with 0 for the background and 255 for the object."
        )


def dilate_region(region: np.ndarray) -> np.ndarray:
    """Return the boolean array `region`, grown by one pixel in every direction."""
    return cv2.dilate(region.astype(np.uint8), _KERNEL).astype(bool)


def compute_border_fraction(region: np.ndarray) -> float:
    """Return the fraction of the image's outermost pixels in which `region` is true."""
    return float(np.concatenate([region[0], region[-1], region[:, 0], region[:, -1]]).mean())


def _find_region_levels(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return a boolean for each of `levels`: whether that level fills a 3×3 square of `values`."""
    float_values = values.astype(np.float64)  # OpenCV's morphology rejects 32-bit integers.
    is_flat = cv2.erode(float_values, _KERNEL) == cv2.dilate(float_values, _KERNEL)
    return np.isin(levels, np.unique(values[is_flat]))


def _is_smooth(values: np.ndarray, levels: np.ndarray) -> bool:
    """Return whether most adjacent pixels that differ have consecutive elements of `levels`."""
    level_indices = np.searchsorted(levels, values)
    steps = np.concatenate([np.diff(level_indices, axis=axis).ravel() for axis in (0, 1)])
    return bool(np.median(np.abs(steps[steps != 0])) == 1)


def is_label_map(values: np.ndarray, levels: np.ndarray) -> bool:
    """Return whether `values` are labels, rather than the levels of a soft or noisy mask.

    A label fills a region, whereas the levels that antialiasing and JPEG compression add occur
    only in thin lines or scattered pixels.
    """
    inner_levels = levels[:-1][levels[:-1] != 0]  # All levels but the background and the maximum.
    if len(levels) < _MIN_GRADIENT_LEVEL_COUNT:
        if levels[-1] <= MAX_LABEL_INDEX:
            return True
        if (inner_levels <= MAX_LABEL_INDEX).all():
            # One region is enough, because the other indices may mark objects of a few pixels.
            return bool(_find_region_levels(values, inner_levels).any())
    elif len(levels) > MAX_LABEL_INDEX and levels[-1] in VOID_VALUES:
        return False  # A soft map of superpixels also consists of regions.
    elif _is_smooth(values, levels):
        return False
    return bool(_find_region_levels(values, inner_levels).mean() > 0.5)


def has_void_border(values: np.ndarray, levels: np.ndarray) -> bool:
    """Return whether `values` is a label map whose objects are outlined by one of VOID_VALUES."""
    if len(levels) < 3 or levels[-1] not in VOID_VALUES or levels[-2] > MAX_LABEL_INDEX:
        return False
    is_void, is_background = values == levels[-1], values == 0
    is_near_object = dilate_region(~is_void & ~is_background)
    return bool(is_void[is_near_object].sum() > is_background[is_near_object].sum())


def _find_enclosing_label(values: np.ndarray, object_labels: list[int]) -> int | None:
    """Return the one of `object_labels` that separates all the others from the background, if any.

    The uncertain band of a trimap encloses the object in this way, and so does a void border.
    """
    if len(object_labels) < 2:
        return None
    outer_labels = np.intersect1d(values[dilate_region(values == 0)], object_labels)
    return outer_labels.item() if len(outer_labels) == 1 else None


def select_objects(
    values: np.ndarray, levels: np.ndarray, max_index: int = MAX_LABEL_INDEX
) -> np.ndarray:
    """Return a boolean array that is true on the objects of the label map `values`.

    The label 0 is the background. A negative label is void, and so is the largest label if it is
    one of VOID_VALUES and there are other objects. Every other label is an object.

    Args:
        values: The label of each pixel.
        levels: The distinct labels, in ascending order.
        max_index: The largest label that can be an object in a mask that has a void label.

    Raises:
        AmbiguousMaskError: There is no background, or the labels may be those of a trimap.
    """
    labels = levels.tolist()
    if 0 not in labels and labels != [1]:
        raise AmbiguousMaskError(labels, "none of them is 0, so any of them may be the background")
    object_labels = [label for label in labels if label > 0]
    if labels[0] < 0 and not object_labels:
        raise AmbiguousMaskError(
            labels,
            "none is positive, so a negative value may be either the object or unlabelled pixels",
        )
    if len(object_labels) > 1 and object_labels[-1] in VOID_VALUES:
        void_label = object_labels.pop()
        if object_labels[-1] > max_index:
            raise AmbiguousMaskError(
                labels,
                f"the values between 0 and {void_label} may mark objects, or uncertain pixels as "
                "in a trimap",
            )
    elif enclosing_label := _find_enclosing_label(values, object_labels):
        raise AmbiguousMaskError(
            labels,
            f"{enclosing_label} encloses the other objects, so it may mark an object, or uncertain "
            "pixels as in a trimap",
        )
    return np.isin(values, object_labels)
