"""Atomic creation of HDF5 files that fails cleanly when the disk is full."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from salprep.io.atomic import write_atomically

_MAX_BUFFERED_BYTES = 2**20  # An upper bound on the size of a write that HDF5 buffers.


class _DeferredErrorFile(io.FileIO):
    """A file that records its first write error in `first_error` instead of raising it.

    The HDF5 library flushes its buffers when a dataset or file is closed. An exception during that
    flush can crash the process.
    """

    first_error: OSError | None = None

    def write(self, content: Any) -> int:
        """Write the bytes of `content`, or discard them if a write has already failed.

        Returns:
            The length of `content`, even if it was discarded, so that HDF5 detects no failure.

        Raises:
            OSError: A write has failed, and `content` is longer than _MAX_BUFFERED_BYTES.
        """
        remaining = memoryview(content)
        byte_count = len(remaining)
        while remaining and self.first_error is None:
            try:
                written_count = super().write(remaining)
                remaining = remaining[written_count:]
            except OSError as error:
                self.first_error = error
        # A write above _MAX_BUFFERED_BYTES comes from an assignment to a dataset and not from a
        # buffer flush, so it is safe to raise the error here and stop the job early.
        if self.first_error is not None and byte_count > _MAX_BUFFERED_BYTES:
            raise self.first_error
        return byte_count

    def truncate(self, size: int | None = None) -> int:
        """Resize the file to `size` bytes. On failure, set `first_error` and return 0."""
        try:
            return super().truncate(size)
        except OSError as error:
            self.first_error = self.first_error or error
            return 0


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Yield a new HDF5 file, which is moved to `path` if the `with` block succeeds.

    Raises:
        InputError: `path` is not writable, or the disk is full.
    """
    with (
        write_atomically(path) as temporary_path,
        _DeferredErrorFile(temporary_path, "w+") as raw_file,
    ):
        try:
            with h5py.File(raw_file, "w") as hdf5_file:
                yield hdf5_file
        finally:
            # A failed write is the root cause of any other exception, so it takes precedence.
            if raw_file.first_error is not None:
                raise raw_file.first_error
