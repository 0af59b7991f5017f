"""Finding and hashing the rows of a store's splits. This module does not import torch."""

import hashlib
from collections.abc import Sequence

import h5py
import numpy as np

from salprep.errors import InputError
from salprep.io.store import split_into_blocks

_PIXEL_COLUMNS = ("images", "foregrounds", "backgrounds", "masks")


def find_split_rows(store: h5py.File, splits: Sequence[str]) -> slice:
    """Return the slice of the rows of `store` that belong to `splits`.

    A store is sorted by split, and `splits` must be adjacent in that order.

    Raises:
        InputError: `store` has none of `splits`.
    """
    row_splits = store["splits"].asstr()[:]
    row_indices = np.flatnonzero(np.isin(row_splits, splits))
    if not len(row_indices):
        raise InputError(
            f"{store.filename} has no split {splits[0]}. The available splits are "
            f"{', '.join(np.unique(row_splits))}. Open MIC requires --part, and other datasets do "
            "not accept it."
        )
    return slice(row_indices[0], row_indices[-1] + 1)


def hash_store_rows(store: h5py.File, row_slice: slice) -> str:
    """Return a hash of the labels, photo IDs and pixels in `row_slice`, and of no other rows."""
    hasher = hashlib.sha256()
    for name in "labels", "photos":
        # The stored numbers depend on the other rows, so they are renumbered from 0.
        _, renumbered_values = np.unique(store[name][row_slice], return_inverse=True)
        hasher.update(renumbered_values.data)
    for column in [store[name] for name in _PIXEL_COLUMNS if name in store]:
        for block in split_into_blocks(column, range(row_slice.start, row_slice.stop)):
            hasher.update(column[block].data)
    return hasher.hexdigest()
