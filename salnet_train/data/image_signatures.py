"""Signatures of stored images, which identify an image under any name, size, encoding or detector.

A signature consists of a hash of the pixels and a thumbnail. The thumbnail has the mean luma of
each cell of an 8×8 grid, followed by the two mean chroma values of each cell of a 2×2 grid.
"""

import base64
from functools import reduce
from itertools import compress
from typing import Annotated, Any

import cv2
import h5py
import numpy as np
from pydantic import PlainSerializer, PlainValidator

from salprep.io.hashing import hash_pixels
from salprep.io.store import UNCROPPED_COLUMN, split_into_blocks

_LUMA_GRID = 8, 8
_CHROMA_GRID = 2, 2
LUMA_VALUE_COUNT = 64
SIGNATURE_DTYPE = np.dtype([("hash", "<u8"), ("thumbnail", "u1", LUMA_VALUE_COUNT + 8)])


def compute_signature(image: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the fields of `SIGNATURE_DTYPE` for the (height, width, 3) uint8 RGB `image`."""
    rgb_cells = cv2.resize(image, _LUMA_GRID, interpolation=cv2.INTER_AREA)
    ycrcb_cells = cv2.cvtColor(rgb_cells, cv2.COLOR_RGB2YCrCb)
    chroma = cv2.resize(ycrcb_cells[..., 1:], _CHROMA_GRID, interpolation=cv2.INTER_AREA)
    return hash_pixels(image.data), np.append(ycrcb_cells[..., 0], chroma)


def compute_store_signatures(store: h5py.File, is_selected: np.ndarray) -> np.ndarray:
    """Return the signature of each image of `store` for which the (n,) array `is_selected` is true.

    A saliency store gives the same signatures as its image store, because the sum of a foreground
    and its background is exactly the image. A store of cropped photos gives the signatures of the
    whole photos.
    """
    if UNCROPPED_COLUMN in store:
        array_names = [UNCROPPED_COLUMN]
    elif store.attrs["kind"] == "images":
        array_names = ["images"]
    else:
        array_names = ["foregrounds", "backgrounds"]
    signatures: list[tuple[int, np.ndarray]] = []
    for block in split_into_blocks(store[array_names[0]]):
        if is_selected[block].any():
            images = reduce(np.add, (store[array_name][block] for array_name in array_names))
            signatures += map(compute_signature, compress(images, is_selected[block]))
    return np.array(signatures, SIGNATURE_DTYPE)


def _encode_signatures(signatures: np.ndarray) -> str:
    """Return the distinct `signatures`, sorted by hash, as Base64 text."""
    _, distinct_indices = np.unique(signatures["hash"], return_index=True)
    return base64.b64encode(signatures[distinct_indices].tobytes()).decode()


def _decode_signatures(value: Any) -> np.ndarray:
    """Return `value` as an array of signatures. `value` is either that array or its Base64 text."""
    if isinstance(value, np.ndarray):
        return value
    return np.frombuffer(base64.b64decode(str(value), validate=True), SIGNATURE_DTYPE)


# The type of a record's field that is an array of signatures in memory, and Base64 text in JSON.
SignatureSet = Annotated[
    np.ndarray, PlainValidator(_decode_signatures), PlainSerializer(_encode_signatures)
]
