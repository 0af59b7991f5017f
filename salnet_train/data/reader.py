"""Reading one subset of a store as batches of tensors."""

import math
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import h5py
import numpy as np
import torch
from torch import Tensor

from salnet_train.config.protocol import Subset
from salnet_train.data.episodes import (
    EpisodeSampler,
    format_class_sizes,
    select_evenly_spaced_indices,
)
from salnet_train.data.metadata import read_store_metadata
from salnet_train.data.store_rows import find_split_rows, hash_store_rows
from salprep.errors import InputError
from salprep.io.hashing import hash_json
from salprep.io.store import check_derived_from, open_store

# A larger subset is streamed. The operating system's file cache is about as fast, and can
# release the memory when other programs need it.
MAX_CPU_PRELOAD_BYTES = 2**29
STATISTICS_BATCH_SIZE = 64


class Batch(NamedTuple):
    """Stored images, as uint8 tensors."""

    foregrounds: Tensor  # (n, size, size, 3)
    backgrounds: Tensor  # (n, size, size, 3)
    masks: Tensor  # (n, size, size, 1 + radii): the soft mask, then any dilated masks.

    @property
    def images(self) -> Tensor:
        """The unmasked images, as a (n, size, size, 3) tensor."""
        return self.foregrounds + self.backgrounds

    def drop_dilated_masks(self) -> "Batch":
        """Return a copy of this batch that has the soft masks but no dilated masks."""
        return self._replace(masks=self.masks[..., :1])


def copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Return `array` as a tensor on `device`, without waiting for a GPU's queued work."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


class StoreReader:
    """A context manager that reads batches from one subset of a store, and never from another.

    Image indices and labels start at 0 within the subset.

    Args:
        store_path: A saliency store or an image store, in which every pixel is foreground.
        subset: The classes to read.
        device: The device that batches are returned on.
        dilated_paths: Dilated stores that were derived from the saliency store.
        preload: Whether to load the whole subset onto `device`. None preloads it if it fits.

    Raises:
        InputError: If a store is of the wrong kind or origin, or does not contain `subset`.
    """

    def __init__(
        self,
        store_path: Path,
        subset: Subset,
        device: torch.device,
        dilated_paths: Sequence[Path] = (),
        preload: bool | None = None,
    ) -> None:
        self.store_path = store_path
        self.subset = subset
        self.device = device
        self._open_files = ExitStack()
        self.store = store = self._open_files.enter_context(open_store(store_path))
        if store.attrs["kind"] not in ("saliency", "images"):
            raise InputError(
                f"{store_path} must be a saliency store or an image store, but its kind is "
                f"'{store.attrs['kind']}'."
            )
        self.has_masks = store.attrs["kind"] == "saliency"
        dilated_stores = [
            self._open_files.enter_context(open_store(path, "dilated")) for path in dilated_paths
        ]
        for dilated_store in dilated_stores:
            check_derived_from(dilated_store, store)
        self.metadata = read_store_metadata(store, dilated_stores)
        self._stores = [store, *dilated_stores]

        self._row_slice = find_split_rows(store, subset.splits)
        store_labels, self.labels = np.unique(store["labels"][self._row_slice], return_inverse=True)
        self.classes: list[str] = list(store["classes"].asstr()[:][store_labels])
        self.paths: list[str] = list(store["paths"].asstr()[self._row_slice])
        self.photo_ids: np.ndarray = store["photos"][self._row_slice]

        column_names = ("foregrounds", "backgrounds", "masks") if self.has_masks else ("images",)
        self._columns: list[h5py.Dataset] = [store[name] for name in column_names]
        self._columns += [dilated_store["masks"] for dilated_store in dilated_stores]
        if preload is None:
            byte_count = len(self) * sum(column[0].nbytes for column in self._columns)
            preload = byte_count <= _get_max_preload_bytes(device)
        self.is_preloaded = preload
        self._preloaded_columns = [
            torch.from_numpy(column[self._row_slice]).to(device)
            for column in self._columns
            if preload
        ]

    def __len__(self) -> int:
        return len(self.labels)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._open_files.close()

    def read_batch(self, indices: np.ndarray) -> Batch:
        """Return the images at `indices`, an array of any shape, in flattened order."""
        if self.is_preloaded:
            device_indices = copy_to_device(indices.flatten(), self.device)
            tensors = [column.index_select(0, device_indices) for column in self._preloaded_columns]
        else:
            row_indices = (indices.ravel() + self._row_slice.start).tolist()
            tensors = [
                copy_to_device(np.stack([column[index] for index in row_indices]), self.device)
                for column in self._columns
            ]
        if not self.has_masks:
            images = tensors[0]
            return Batch(images, torch.zeros_like(images), torch.full_like(images[..., :1], 255))
        foregrounds, backgrounds, *masks = tensors
        return Batch(foregrounds, backgrounds, torch.stack(masks, -1))

    def select_split_rows(self, splits: Sequence[str]) -> np.ndarray:
        """Return whether each row of the whole store belongs to one of `splits`."""
        return np.isin(self.store["splits"].asstr()[:], splits)

    def select_class_rows(self, class_names: Sequence[str]) -> np.ndarray:
        """Return whether each row of the whole store belongs to one of `class_names`."""
        is_selected_class = np.isin(self.store["classes"].asstr()[:].tolist(), class_names)
        return is_selected_class[self.store["labels"][:]]

    def create_sampler(
        self,
        way: int,
        shot: int,
        query_count: int,
        seed: int,
        mixed_crops: bool = False,
        is_excluded: np.ndarray | None = None,
    ) -> EpisodeSampler:
        """Return an `EpisodeSampler` for this subset, and log the classes with too few photos.

        With `mixed_crops`, an episode may contain several crops of one photo.
        No episode contains an image for which the boolean array `is_excluded` is true.
        """
        photo_ids = np.arange(len(self)) if mixed_crops else self.photo_ids
        sampler = EpisodeSampler(
            self.subset,
            self.labels,
            photo_ids,
            self.classes,
            way,
            shot,
            query_count,
            seed,
            is_excluded,
        )
        if sampler.excluded_classes:
            print(
                f"These classes of the {self.subset.name} split have too few photos and are "
                f"excluded: {format_class_sizes(sampler.excluded_classes)}",
                file=sys.stderr,
            )
        return sampler

    def compute_content_hash(self) -> str:
        """Return a hash of the subset's labels and pixels, which other subsets do not affect."""
        return hash_json([hash_store_rows(store, self._row_slice) for store in self._stores])

    def compute_pixel_statistics(self, max_image_count: int = 2048) -> tuple[Tensor, Tensor]:
        """Return the (3,) mean and standard deviation of the colour channels.

        The statistics are computed on at most `max_image_count` evenly spaced images.
        """
        indices = select_evenly_spaced_indices(len(self), max_image_count)
        moments = torch.zeros(2, 3, dtype=torch.float64)
        for chunk in np.array_split(indices, math.ceil(len(indices) / STATISTICS_BATCH_SIZE)):
            pixels = self.read_batch(chunk).images.flatten(0, 2).double()
            moments += torch.stack([pixels.mean(0), pixels.square().mean(0)]).cpu() * len(chunk)
        mean, mean_square = moments / len(indices)
        return mean.float(), (mean_square - mean**2).clamp(min=1).sqrt().float()

    def check_masks(self, needs_masks: bool, needs_dilated_masks: bool) -> None:
        """Raise InputError unless the open stores provide the masks that a method needs."""
        if needs_masks and not self.has_masks:
            raise InputError(
                f"This method needs a saliency store, but {self.store_path} is an image store."
            )
        if needs_dilated_masks and not self.metadata.radii:
            raise InputError("This method needs dilated stores. Pass each one with --dilated.")
        if self.metadata.radii and not needs_dilated_masks:
            raise InputError("This method does not use dilated stores. Omit --dilated.")


def _get_max_preload_bytes(device: torch.device) -> int:
    """Return the size in bytes of the largest subset to preload onto `device`."""
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        return free_bytes // 2
    return MAX_CPU_PRELOAD_BYTES
