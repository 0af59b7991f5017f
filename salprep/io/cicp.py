"""Conversion to sRGB of images that have CICP code points (ITU-T H.273) instead of an ICC profile.

The code points are two integers, which identify the colour primaries and the transfer function.
HEIF and AVIF files store them in an `nclx` box, and PNG files in a `cICP` chunk.
"""

import cv2
import numpy as np
from PIL import Image

# For each code point of colour primaries, the matrix that converts linear RGB to linear sRGB.
_MATRIX_BY_PRIMARIES = {
    # BT.2020
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    # Display P3
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
_LINEAR_TRANSFER, _PQ_TRANSFER, _HLG_TRANSFER = 8, 16, 18
# ITU-R BT.2408 defines the level of white in HDR images. Brighter highlights are clipped.
_PQ_WHITE_LEVEL = 203 / 10_000
_HLG_WHITE_LEVEL = 0.265
_MAX_LINEAR_VALUE = 2**16 - 1


def _convert_to_linear(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Return the linear light, with white at 1, that `signal` encodes.

    Args:
        signal: Floats from 0 to 1.
        transfer: The code point of the transfer function. The PQ and HLG formulas are from ITU-R
            BT.2100. Any other non-linear function is close to sRGB's, and is treated as sRGB's.
    """
    if transfer == _LINEAR_TRANSFER:
        return signal
    if transfer == _PQ_TRANSFER:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        return ratio ** (1 / 0.1593017578125) / _PQ_WHITE_LEVEL
    if transfer == _HLG_TRANSFER:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, highlights) / _HLG_WHITE_LEVEL
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def convert_cicp_to_srgb(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """Convert the RGB `image` to sRGB, from the code points `primaries` and `transfer`."""
    has_srgb_transfer = transfer not in (_LINEAR_TRANSFER, _PQ_TRANSFER, _HLG_TRANSFER)
    if has_srgb_transfer and primaries not in _MATRIX_BY_PRIMARIES:
        return image
    # Lookup tables convert from 8-bit values to 16-bit linear values, and back.
    linear_levels = _convert_to_linear(np.arange(256) / 255, transfer).clip(max=1)
    decoding_table = np.rint(_MAX_LINEAR_VALUE * linear_levels).astype(np.uint16)
    light = np.linspace(0, 1, _MAX_LINEAR_VALUE + 1)
    srgb_levels = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    encoding_table = np.rint(255 * srgb_levels).astype(np.uint8)

    matrix = np.array(_MATRIX_BY_PRIMARIES.get(primaries, np.eye(3)))
    linear_pixels = cv2.transform(decoding_table[np.asarray(image)], matrix)
    return Image.fromarray(encoding_table[linear_pixels.astype(np.uint16, copy=False)])
