"""Atomic file writes, with error messages that name the file that could not be written."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from salprep.errors import InputError
from salprep.io.overwrite import get_output_guard

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _create_write_error(path: Path, error: OSError) -> InputError:
    """Return an InputError that names `path` and the cause of `error`."""
    return InputError(f"Cannot write {path}: {os.strerror(error.errno or errno.EIO)}.")


def check_writable(path: Path) -> None:
    """Create the parent directory of `path`, and check that the directory is writable.

    Call this function before a long job, to fail early instead of when the result is saved.

    Raises:
        InputError: The directory cannot be created, is read-only or is on a full disk.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(buffering=0, dir=path.parent) as file:
            file.write(b" ")
    except OSError as error:
        raise _create_write_error(path, error) from None


@contextmanager
def translate_disk_full_error(path: Path) -> Iterator[None]:
    """Convert a disk-full OSError in the `with` block into an InputError that names `path`.

    The OSError itself does not name the file that was being written.

    Args:
        path: The file that the block writes. `check_writable(path)` is called before the block.

    Raises:
        InputError: `path` is not writable, or the disk, quota or file size limit is exhausted.
    """
    check_writable(path)
    try:
        yield
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS:
            raise _create_write_error(path, error) from None
        raise


@contextmanager
def write_atomically(path: Path, fsync: bool = True) -> Iterator[Path]:
    """Yield a hidden temporary file's path. The file replaces `path` if the `with` block succeeds.

    If the running command declared `path` with `protect_outputs`, the overwrite rule is enforced.

    Args:
        path: The file to create or replace. It is unchanged if the block raises an exception.
        fsync: Whether to flush the temporary file to disk before renaming it. If false, a power
            failure can leave an empty or incomplete file at `path`.

    Raises:
        InputError: `path` is not writable, the disk is full, or the overwrite rule protects `path`.
    """
    guard = get_output_guard(path)
    if guard:
        temporary_path = guard.create_temporary_path()
    else:
        temporary_path = path.with_name(f".{path.stem}.partial{path.suffix}")
    with translate_disk_full_error(path):
        try:
            yield temporary_path
            if guard and not temporary_path.exists():
                raise InputError(
                    f"Cannot write {path}: its temporary file was deleted, probably by another "
                    "command that has the same output."
                )
            if fsync:
                with temporary_path.open("r+b") as file:
                    os.fsync(file)
            if guard:
                guard.prepare_replacement(temporary_path, fsync)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    """Write `content` to `path` atomically, as indented JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
