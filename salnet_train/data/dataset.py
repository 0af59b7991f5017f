"""A store as a torch `Dataset`, for users who write their training loops themselves."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from salnet_train.config.protocol import Subset
from salnet_train.data.reader import StoreReader


class Sample(NamedTuple):
    """One image as uint8 tensors with channels first. `image` is `foreground + background`."""

    image: Tensor  # (3, size, size)
    mask: Tensor  # (1, size, size)
    foreground: Tensor  # (3, size, size)
    background: Tensor  # (3, size, size)
    label: int  # An index into the dataset's `classes`.


class StoreDataset(Dataset[Sample]):
    """One split of a store. It is safe to use in the workers of a `DataLoader`.

    Args:
        store: A saliency store or an image store. In an image store, every pixel is foreground.
        split: "train", "val" or "test".
        part: The part of Open MIC, from "p1" to "p4". Leave it empty for other datasets.

    Attributes:
        classes: The names of the split's classes.
        paths: The path of each image, relative to the dataset's directory.
        labels: The index into `classes` of each image.

    Raises:
        InputError: If `store` is missing or corrupt, or has no such split.
    """

    def __init__(self, store: str | Path, split: str = "train", part: str = "") -> None:
        self._store_path = Path(store).absolute()
        self._subset = Subset(split, part)
        # An HDF5 handle is not valid after a fork, so each process opens the store for itself.
        self._readers_by_pid: dict[int, StoreReader] = {}
        with self._open_reader() as reader:
            self.classes: list[str] = reader.classes
            self.paths: list[str] = reader.paths
            self.labels: list[int] = reader.labels.tolist()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Sample:
        index = range(len(self))[index]  # Resolves a negative index, and raises IndexError.
        pid = os.getpid()
        if pid not in self._readers_by_pid:
            self._readers_by_pid[pid] = self._open_reader()
        batch = self._readers_by_pid[pid].read_batch(np.array([index]))
        foreground, background, mask = (tensor[0].permute(2, 0, 1) for tensor in batch)
        return Sample(foreground + background, mask, foreground, background, self.labels[index])

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the open readers, because HDF5 handles cannot be pickled."""
        return vars(self) | {"_readers_by_pid": {}}

    def _open_reader(self) -> StoreReader:
        return StoreReader(self._store_path, self._subset, torch.device("cpu"), preload=False)
