"""Conversion of signed, floating-point and high-bit-depth pixel values to uint8."""

import numpy as np
from PIL import ExifTags, Image

from salprep.io.transforms import convert_to_uint8

_TIFF_UNSIGNED_FORMAT = (1,)
_FLOAT_WHITE_LEVELS = (1, 255, 65535)
# Resampling and sharpening move values outside their range by up to this fraction of the range.
_MAX_OVERSHOOT = 0.25


def has_high_bit_depth(image: Image.Image) -> bool:
    """Return whether `image` is a greyscale image of 16-bit or 32-bit integers, or of floats."""
    return image.mode.startswith(("I", "F"))  # The integer modes are "I", "I;16" and so on.


def get_finite_samples(image: Image.Image) -> np.ndarray:
    """Return the values of the single-channel `image`, with NaN and infinity replaced.

    NaN becomes 0, and an infinite value becomes the nearest finite value in `image`.
    """
    samples = np.asarray(image)
    if image.mode == "F":
        finite_samples = np.where(np.isfinite(samples), samples, 0)
        return np.nan_to_num(samples, posinf=finite_samples.max(), neginf=finite_samples.min())
    if image.mode == "I" and hasattr(image, "tag_v2"):
        sample_format = image.tag_v2.get(ExifTags.Base.SampleFormat, _TIFF_UNSIGNED_FORMAT)
        if sample_format == _TIFF_UNSIGNED_FORMAT:
            return samples.view(np.uint32)  # Pillow reads unsigned 32-bit values as signed.
    return samples


def infer_white_level(samples: np.ndarray) -> float:
    """Return the value that represents white in `samples`.

    Files rarely record their range: cameras store 10, 12 or 14 bits in a 16-bit integer, and
    floats may range up to 1, 255 or 65535. For integers, the result is 2**n - 1, where n is the
    smallest even bit depth of at least 8 that holds all `samples`. For floats, the result is the
    first of _FLOAT_WHITE_LEVELS that is near the largest sample, or else the largest sample itself.
    """
    max_value = max(samples.max().item(), 0)
    if samples.dtype.kind == "f":
        for white_level in _FLOAT_WHITE_LEVELS:
            if white_level // 4 <= max_value <= white_level * (1 + _MAX_OVERSHOOT):
                return white_level
        return max_value
    # Multiples of 257 come from an 8-bit image that was scaled to 16 bits, even if it is dark.
    if samples.itemsize > 1 and 0 < max_value <= 65535 and not (samples % 257).any():
        return 65535
    bit_depth = max(8, max_value.bit_length())
    return 2 ** (bit_depth + bit_depth % 2) - 1


def reduce_bit_depth(samples: np.ndarray, min_white_level: float = 0) -> np.ndarray:
    """Scale `samples` to uint8, so that 0 is black and the inferred white level is 255.

    If the minimum is further below 0 than _MAX_OVERSHOOT allows, the minimum becomes black and the
    maximum becomes 255 instead.

    Args:
        samples: An array of integers or finite floats.
        min_white_level: A lower bound for the result of `infer_white_level`.
    """
    min_value, max_value = samples.min().item(), samples.max().item()
    if min_value < -_MAX_OVERSHOOT * max(max_value, 0) and min_value < max_value:
        return convert_to_uint8((samples.astype(np.float64) - min_value) / (max_value - min_value))
    white_level = max(infer_white_level(samples), min_white_level)
    if samples.dtype.kind == "f":
        return convert_to_uint8((samples / white_level).clip(0, 1))
    return (samples.clip(min=0) >> (int(white_level).bit_length() - 8)).astype(np.uint8)
