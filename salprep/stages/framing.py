"""Cropping of a photo around its salient object, before the photo is resized for a store."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from salprep.detectors import get_detector_metadata, load_detector

# This fraction of the object's pixels may lie beyond each edge of its bounding box, so that a few
# stray pixels do not enlarge the box.
_OUTLIER_FRACTION = 0.005
_MARGIN = 0.1  # The margin on each side of the bounding box, as a fraction of the box's length.
_MIN_LENGTH = 0.25  # The minimum length of a crop, as a fraction of the photo's length.


def find_object_box(saliency_map: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and the columns of a crop around the object of a uint8 `saliency_map`.

    The object consists of the pixels with at least half of the map's maximum. A constant map
    therefore selects the whole photo.
    """
    is_object = saliency_map >= saliency_map.max() / 2
    return _find_interval(is_object.sum(1)), _find_interval(is_object.sum(0))


def _find_interval(pixel_counts: np.ndarray) -> slice:
    """Return the crop along one axis, given the number of object pixels at each index."""
    axis_length = len(pixel_counts)
    cumulative_fractions = pixel_counts.cumsum() / pixel_counts.sum()
    first, last = np.searchsorted(cumulative_fractions, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION])
    length = max((last + 1 - first) * (1 + 2 * _MARGIN), _MIN_LENGTH * axis_length)
    length = min(round(length), axis_length)
    start = int(np.clip((first + last + 1 - length) // 2, 0, axis_length - length))
    return slice(start, start + length)


class ObjectCropper:
    """Crops photos by the maps of the detector `detector_name`.

    Attributes:
        store_settings: The settings that a store of the cropped photos records.

    Raises:
        InputError: The detector or its settings are invalid, or it only reads precomputed maps.
    """

    def __init__(self, detector_name: str, detector_settings: dict[str, Any] | None = None) -> None:
        self._detect = load_detector(detector_name, detector_settings)
        metadata = get_detector_metadata(detector_name, detector_settings)
        self.store_settings = {"framing": "object", "object_detector": metadata}

    def crop_photos(self, photos: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the part of each (height, width, 3) uint8 photo that contains its object."""
        boxes = map(find_object_box, self._detect(photos))
        return [photo[box] for photo, box in zip(photos, boxes, strict=True)]
