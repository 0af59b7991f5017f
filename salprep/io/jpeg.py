"""Decoding of JPEG files, which may lack the end-of-image marker but must not lack pixels."""

import io
import re
from collections.abc import Iterator
from itertools import product

from PIL import Image, ImageFile

from salprep.io.isolated_pillow import open_image

_END_MARKER = b"\xff\xd9"
_SCAN_MARKER = b"\xff\xda"
_RESTART_MARKERS = [bytes([0xFF, code]) for code in range(0xD0, 0xD8)]
# A marker that starts a segment. These byte pairs never occur inside compressed pixel data.
_SEGMENT_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
# Pixel data ends at any marker except a restart marker, or at the MP4 video of a motion photo.
_TRAILER_PATTERN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]|\x00\x00\x00.ftyp", re.DOTALL)
_ZERO_FILL = bytes(64)
_COEFFICIENT_COUNT = 64  # Each 8×8 block of pixels has this many DCT coefficients.
_PADDING_PATTERNS = (bytes(64), bytes(range(0x55, 0x95)), bytes(range(0xFE, 0xBE, -1)))


def _iter_scans(content: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield (header, offset of the pixel data) for each scan of the JPEG file `content`."""
    offset = 0
    while match := _SEGMENT_MARKER_PATTERN.search(content, offset):
        length_offset = match.end()
        offset = length_offset + int.from_bytes(content[length_offset : length_offset + 2])
        if match[0] == _SCAN_MARKER and length_offset + 2 < offset <= len(content):
            yield content[length_offset + 2 : offset], offset


def _find_last_scan_end(content: bytes, component_count: int) -> int | None:
    """Return the offset at which the last scan of the JPEG file `content` ends.

    Returns:
        None if scans are missing, which means that the scans do not give every DCT coefficient of
        all `component_count` channels at full precision. Such a file decodes to a blurred image.
    """
    complete_coefficients: set[tuple[int, int]] = set()
    for header, pixel_offset in _iter_scans(content):
        component_ids = header[1:-3:2]
        first_index, last_index, bit_positions = header[-3:]
        omitted_bit_count = bit_positions & 0x0F
        if omitted_bit_count == 0:
            coefficient_indices = range(first_index, last_index + 1)
            complete_coefficients.update(product(component_ids, coefficient_indices))
        if len(complete_coefficients) >= component_count * _COEFFICIENT_COUNT:
            trailer = _TRAILER_PATTERN.search(content, pixel_offset)
            return trailer.start() if trailer else len(content)
    return None


def _decode_unterminated_jpeg(content: bytes) -> ImageFile.ImageFile | None:
    """Decode the JPEG file `content`, which has no end-of-image marker.

    Appending the marker is not enough, because libjpeg then fills in missing pixels without an
    error. The file is therefore decoded with each of _PADDING_PATTERNS before the marker. If the
    results differ, the decoder has read the padding in place of missing pixels.

    Returns:
        The decoded image, or None if `content` lacks pixels.
    """
    component_count = len(open_image(io.BytesIO(content)).getbands())
    end_offset = _find_last_scan_end(content, component_count)
    if end_offset is None:
        return None
    content = content[:end_offset].rstrip(b"\xff")  # The first byte of the end marker may remain.
    image = open_image(io.BytesIO(content + _END_MARKER))
    pixels = image.tobytes()
    for pattern in _PADDING_PATTERNS:
        # After a complete restart interval, the decoder skips all bytes up to a restart marker.
        padding = pattern + b"".join(marker + pattern for marker in _RESTART_MARKERS)
        if open_image(io.BytesIO(content + padding + _END_MARKER)).tobytes() != pixels:
            return None
    return image


def load_jpeg(image: ImageFile.ImageFile, content: bytes, min_size: int | None) -> Image.Image:
    """Decode a JPEG file, even if it has no end-of-image marker.

    Args:
        image: The file, opened but not loaded.
        content: The bytes of the file.
        min_size: If set, the file may be decoded faster at a reduced size, with a height and width
            of at least `min_size` pixels.

    Raises:
        OSError: The file is corrupt or lacks pixels.
    """
    if content.endswith(_ZERO_FILL):
        # An interrupted copy can leave zeros in place of pixel data, which libjpeg would decode.
        content = content.rstrip(b"\0")
        image = open_image(io.BytesIO(content))
    if min_size:
        image.draft(None, (min_size, min_size))
    try:
        image.load()  # Only a full decode detects a truncated JPEG; `verify` does not.
    except OSError as error:
        is_decoder_error = error.errno is None
        if is_decoder_error and (complete_image := _decode_unterminated_jpeg(content)):
            return complete_image
        raise
    return image
