"""Reading ground-truth masks and saliency maps as uint8 arrays in which 255 is the object."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from salprep.errors import InputError
from salprep.io.bit_depth import infer_white_level, reduce_bit_depth
from salprep.io.decoding import apply_orientation, decode_file
from salprep.io.label_maps import (
    MAX_LABEL_INDEX,
    compute_border_fraction,
    has_void_border,
    is_label_map,
    select_objects,
)
from salprep.io.mask_channels import extract_mask_values
from salprep.io.transforms import convert_to_uint8

_MIN_BINARY_CONTRAST = 128
_SAMPLED_FILE_COUNT = 32
# A mask appears to be inverted if its object covers more than this fraction of the image's border.
_MAX_OBJECT_BORDER_FRACTION = 0.9


def scale_to_full_range(mask: np.ndarray) -> np.ndarray:
    """Return the uint8 `mask` scaled so that its maximum is 255, unless all its values are 0."""
    return convert_to_uint8(mask / max(1, mask.max()))


def _cast_whole_floats(values: np.ndarray) -> np.ndarray:
    """Return `values` as integers if they are floats without fractions, and otherwise unchanged."""
    if values.dtype.kind == "f" and (values == np.rint(values)).all():
        return values.astype(np.int64)
    return values


def _convert_to_mask(values: np.ndarray) -> np.ndarray:
    """Convert the numeric `values` of a ground-truth mask to a uint8 mask."""
    values = _cast_whole_floats(values)
    if values.dtype.kind == "f":
        values = scale_to_full_range(reduce_bit_depth(values))
    levels = np.unique(values)
    # Black need not be exactly 0 in a black-and-white mask, for example in a video frame.
    is_black_and_white = (
        len(levels) == 2 and 0 <= levels[0] < _MIN_BINARY_CONTRAST <= levels[1] - levels[0]
    )
    if not is_black_and_white and is_label_map(values, levels):
        return convert_to_uint8(select_objects(values, levels))
    return scale_to_full_range(reduce_bit_depth(values))


def _convert_to_map(values: np.ndarray, white_levels: Mapping[np.dtype, float]) -> np.ndarray:
    """Convert the numeric `values` of a saliency map to a uint8 map.

    Args:
        values: An array of shape (height, width).
        white_levels: The value that represents white for each dtype, if the map's directory holds
            soft maps. If `white_levels` is empty, `values` may be labels.
    """
    if white_levels:
        return reduce_bit_depth(values, white_levels.get(values.dtype, 0))
    labels = _cast_whole_floats(values)
    if labels.dtype.kind != "f":
        levels = np.unique(labels)
        has_only_indices = 0 < levels[-1] <= MAX_LABEL_INDEX and is_label_map(labels, levels)
        is_constant_gray = len(levels) == 1 and levels[0] != 1
        if (has_only_indices and not is_constant_gray) or has_void_border(labels, levels):
            return convert_to_uint8(select_objects(labels, levels))
    return reduce_bit_depth(values)


def _read_and_convert(path: Path, convert_values: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Read the file at `path` as an upright uint8 array of shape (height, width).

    Args:
        path: A mask or a saliency map.
        convert_values: Converts the file's grey values or opacities to uint8. It is not called if
            palette indices or colours label the objects.
    """
    with decode_file(path) as image:
        values = extract_mask_values(image)
        mask = convert_to_uint8(values) if values.dtype == bool else convert_values(values)
        return np.asarray(apply_orientation(Image.fromarray(mask), image))


def read_mask(path: Path) -> np.ndarray:
    """Read a ground-truth mask, which may hold labels, colours, an alpha channel or grey values.

    Every labelled object becomes 255, and the background and void pixels become 0. The values of
    an antialiased, noisy or soft mask are scaled so that their maximum is 255.

    Returns:
        A uint8 array of shape (height, width).

    Raises:
        InputError: The file is unreadable, or its values do not determine the object.
    """
    return _read_and_convert(path, _convert_to_mask)


def _sample_paths(paths: Sequence[Path]) -> Sequence[Path]:
    """Return about _SAMPLED_FILE_COUNT evenly spaced elements of `paths`."""
    return paths[:: max(1, len(paths) // _SAMPLED_FILE_COUNT)]


def check_mask_polarity(mask_paths: Sequence[Path]) -> None:
    """Raise InputError if most of the masks at `mask_paths` mark the background as the object.

    Only a sample of the masks is read.
    """
    sampled_paths = _sample_paths(mask_paths)
    inverted_paths = []
    for path in sampled_paths:
        with suppress(InputError):  # The caller reports all unreadable masks later, in one error.
            is_object = read_mask(path) > 128
            covers_border = compute_border_fraction(is_object) > _MAX_OBJECT_BORDER_FRACTION
            if covers_border and not is_object.all():
                inverted_paths.append(path)
    if len(inverted_paths) > len(sampled_paths) / 2:
        raise InputError(
            f"The masks appear to be inverted: in {len(inverted_paths)} of {len(sampled_paths)} "
            f"sampled masks, such as {inverted_paths[0]}, the object covers the image's border. "
            "Save the masks with 0 for the background and 255 for the object."
        )


def _find_soft_white_levels(map_paths: Sequence[Path]) -> dict[np.dtype, float]:
    """Return, by dtype, the highest `infer_white_level` of the soft maps among `map_paths`.

    A map is soft if it has grey values that are too high for label indices and are not white. The
    result is empty if no map is soft.
    """
    white_levels: dict[np.dtype, float] = {}
    for path in map_paths:
        # An unreadable map is reported later, together with all other unreadable maps.
        with suppress(InputError), decode_file(path) as image:
            values = extract_mask_values(image)
            if _cast_whole_floats(values).dtype.kind != "f" and values.max() <= MAX_LABEL_INDEX:
                continue
            pixels = reduce_bit_depth(values)
            if ((pixels > MAX_LABEL_INDEX) & (pixels < 255)).any():
                previous_level = white_levels.get(values.dtype, 0)
                white_levels[values.dtype] = max(previous_level, infer_white_level(values))
    return white_levels


def create_map_reader(map_paths: Sequence[Path]) -> Callable[[Path], np.ndarray]:
    """Return a function that reads one of the saliency maps at `map_paths`.

    A file with the values 0 and 1 may be a label map, or a soft (greyscale) map in which a detector
    found almost nothing. To distinguish the two, an evenly spaced sample of `map_paths` is read. If
    any sampled map is soft, the values of all maps are read as saliency, on a common scale. If no
    sampled map is soft, label maps are read as in `read_mask`.

    Returns:
        A function from a path to a uint8 array of shape (height, width). The function raises
        InputError if the file is unreadable, or if its labels do not determine the object.
    """
    white_levels = _find_soft_white_levels(_sample_paths(map_paths))
    convert_values = partial(_convert_to_map, white_levels=white_levels)
    return partial(_read_and_convert, convert_values=convert_values)
