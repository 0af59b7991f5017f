"""Reading a state dict that `torch.save` wrote, without executing code from the file.

The SalNet authors' weights are in the format from before PyTorch 1.6. PyTorch itself reads that
format only with `weights_only=False`, which lets the file execute code.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

# The old format starts with pickles of a magic number, a version and the sizes of C's types.
HEADER_PICKLE_COUNT = 3


class _StorageReference(NamedTuple):
    """Identifies a tensor's data, which the file stores after the pickles."""

    dtype: torch.dtype
    key: str


class _TensorLayout(NamedTuple):
    """A pickled tensor, which consists of the arguments of `torch._utils._rebuild_tensor_v2`.

    That function has one more optional argument, which changes the tensor's values. This class
    omits that argument, so that a file which passes it is rejected.
    """

    storage: _StorageReference
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    requires_grad: bool
    backward_hooks: Any


ALLOWED_GLOBALS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": _TensorLayout,
    "torch.FloatStorage": torch.float32,
    "torch.LongStorage": torch.int64,
}


class _LayoutUnpickler(pickle.Unpickler):
    """Loads each tensor as a `_TensorLayout`, and raises KeyError for a forbidden global."""

    def find_class(self, module: str, name: str) -> Any:
        """Return the safe substitute for the global `module.name`, or raise KeyError."""
        return ALLOWED_GLOBALS[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> _StorageReference:
        """Return the storage that `pid`, a persistent ID from `torch.save`, refers to."""
        _, dtype, key, _device, _element_count, view = pid
        if view:
            raise pickle.UnpicklingError(f"The storage {key} is a view, which is not supported.")
        return _StorageReference(dtype, key)


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the tensors in the file at `path`, in either of PyTorch's formats, on the CPU."""
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    with path.open("rb") as file:
        for _ in range(HEADER_PICKLE_COUNT):
            _LayoutUnpickler(file).load()
        layouts: dict[str, _TensorLayout] = _LayoutUnpickler(file).load()
        storage_keys: list[str] = _LayoutUnpickler(file).load()
        dtypes = {layout.storage.key: layout.storage.dtype for layout in layouts.values()}
        storages = {}
        for key in storage_keys:  # Each storage is an 8-byte element count and then the elements.
            element_count = int.from_bytes(file.read(8), "little")
            content = bytearray(file.read(element_count * dtypes[key].itemsize))
            storages[key] = torch.frombuffer(content, dtype=dtypes[key], count=element_count)
    return {
        name: storages[layout.storage.key].as_strided(layout.shape, layout.strides, layout.offset)
        for name, layout in layouts.items()
    }
