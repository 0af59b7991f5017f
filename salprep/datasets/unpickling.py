"""Safe loading of a pickle that contains only NumPy arrays and built-in containers.

Unpickling can call any function that the pickle refers to. This module allows only the functions in
`_ALLOWED_GLOBALS`, and replaces NumPy's functions with substitutes that record their arguments.
"""

import io
import math
import pickle
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from salprep.datasets.pickle_buffers import FileBuffer, extract_buffers
from salprep.errors import InputError

_ALLOWED_DTYPE_KINDS = "biufSU"  # Booleans, integers, floats and strings, but no Python objects
_ITERATION_BATCH_SIZE = 4096  # The number of array rows converted to Python objects at a time.
_BOM_AND_WHITESPACE = b"\xef\xbb\xbf \t\r\n"


def _encode_latin1(data: Any, encoding: str = "latin1") -> Any:
    """Return the string `data` encoded as Latin-1. Any other type of `data` is returned unchanged.

    This function replaces `codecs.encode`, which pickle protocols 0 to 2 call to rebuild bytes.
    `encoding` is ignored, because looking up an arbitrary codec could import a module.
    """
    return data.encode("latin1") if isinstance(data, str) else data


class _PickledDtype:
    """A substitute for `numpy.dtype` that rejects dtypes that can contain Python objects."""

    def __init__(self, type_code: str, *unused_flags: bool) -> None:
        self.dtype = np.dtype(type_code)
        if self.dtype.kind not in _ALLOWED_DTYPE_KINDS:
            raise ValueError(f"expected arrays of numbers or strings, but found dtype {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Apply the byte order from `state`, the tuple that NumPy pickles for a dtype."""
        _version, byte_order, *_ = state
        self.dtype = self.dtype.newbyteorder(byte_order)


class LazyArray:
    """A substitute for a pickled `numpy.ndarray` that reads its data on demand.

    Attributes:
        shape: The array's shape.
        dtype: The array's NumPy dtype.
    """

    def __init__(self, *unused_arguments: Any) -> None:
        """Create an empty instance, which the unpickler fills by calling `__setstate__`."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Record the fields of `state`, the tuple that NumPy pickles for an array."""
        _version, self.shape, pickled_dtype, self._is_fortran_order, self._data = state
        self.dtype = pickled_dtype.dtype

    def iter_batches(self, batch_size: int) -> Iterator[np.ndarray]:
        """Yield the array in batches of up to `batch_size` rows along its first axis.

        An array in Fortran order is yielded as one batch, because its rows are not contiguous.

        Raises:
            ValueError: If the stored data does not fit `shape` and `dtype`.
        """
        row_count, *row_shape = self.shape
        order: Literal["C", "F"] = "C"
        if self._is_fortran_order:
            batch_size, order = row_count, "F"
        row_bytes = math.prod(row_shape) * self.dtype.itemsize
        chunk_sizes = [
            min(batch_size, row_count - start) * row_bytes
            for start in range(0, row_count, batch_size)
        ]
        for chunk in self._iter_chunks(chunk_sizes):
            yield np.frombuffer(chunk, self.dtype).reshape((-1, *row_shape), order=order)

    def __iter__(self) -> Iterator[Any]:
        for batch in self.iter_batches(_ITERATION_BATCH_SIZE):
            yield from batch.tolist()

    def _iter_chunks(self, chunk_sizes: list[int]) -> Iterator[bytes]:
        """Return an iterator over the array's raw data, in chunks of `chunk_sizes` bytes."""
        if isinstance(self._data, FileBuffer):
            return self._data.iter_chunks(chunk_sizes)
        stream = io.BytesIO(_encode_latin1(self._data))
        return map(stream.read, chunk_sizes)


def _create_array_from_buffer(
    data: Any, pickled_dtype: _PickledDtype, shape: tuple[int, ...], order: str
) -> LazyArray:
    """Return a `LazyArray` of `shape` whose bytes are `data`, in the memory `order` "C" or "F".

    This function replaces NumPy's `_frombuffer`, which pickle protocol 5 calls to rebuild an array.
    """
    array = LazyArray()
    array.__setstate__((None, shape, pickled_dtype, order == "F", data))
    return array


def _create_scalar(pickled_dtype: _PickledDtype, data: bytes | str) -> Any:
    """Return the Python value of the NumPy scalar whose bytes are `data`."""
    return np.frombuffer(_encode_latin1(data), pickled_dtype.dtype).item()


_ALLOWED_GLOBALS: dict[str, Any] = {
    "_codecs.encode": _encode_latin1,
    "builtins.list": list,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": defaultdict,
    "numpy.core.multiarray._reconstruct": LazyArray,
    "numpy.core.multiarray.scalar": _create_scalar,
    "numpy.core.numeric._frombuffer": _create_array_from_buffer,
    "numpy.dtype": _PickledDtype,
    "numpy.ndarray": LazyArray,
}


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that resolves only `_ALLOWED_GLOBALS` and leaves long strings on disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        stream, self._buffers = extract_buffers(path)
        # Python 2 stores bytes as `str`. Latin-1 decodes any bytes, and does so reversibly.
        super().__init__(stream, encoding="latin1")

    def persistent_load(self, persistent_id: str) -> FileBuffer:
        """Return the reference to the string that `extract_buffers` replaced by `persistent_id`."""
        return self._buffers[int(persistent_id)]

    def find_class(self, module: str, name: str) -> Any:
        """Return the entry of `_ALLOWED_GLOBALS` for `module`.`name`, or raise InputError."""
        # NumPy 2 renamed `numpy.core`, and Python 3 renamed `__builtin__`.
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        qualified_name = f"{module}.{name}"
        if qualified_name not in _ALLOWED_GLOBALS:
            raise InputError(
                f"{self._path} was rejected because loading it would call {qualified_name!r}. No "
                "code from the file was executed. A dataset pickle may contain only arrays, lists "
                "and dictionaries."
            )
        return _ALLOWED_GLOBALS[qualified_name]


def read_pickle(path: Path) -> Any:
    """Load the pickle at `path`, of any protocol, without executing code from the file.

    Args:
        path: The pickle file, written by Python 2 or Python 3.

    Returns:
        The pickled object, with a `LazyArray` in place of each NumPy array.

    Raises:
        InputError: If the file is not a pickle, is truncated or corrupt, or refers to a function
            or class that is not allowed.
    """
    with path.open("rb") as file:
        is_html = file.peek().lstrip(_BOM_AND_WHITESPACE).startswith(b"<")
    if is_html:
        raise InputError(
            f"{path} is a web page, not a pickle, so the download failed. Download the file "
            "again, with a browser if the site asks for confirmation."
        )
    try:
        return _RestrictedUnpickler(path).load()
    except InputError:
        raise
    except EOFError:
        raise InputError(f"{path} is empty or truncated. Download it again.") from None
    except Exception as error:  # A corrupt pickle can raise almost any exception type.
        raise InputError(f"{path} is corrupt, or is not a pickle of arrays: {error!r}") from None
