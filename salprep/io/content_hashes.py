"""Hashes of the content of many files, with a cache that avoids reading unchanged files."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import batched
from pathlib import Path

from salprep.io.hashing import hash_file, hash_json
from salprep.runtime.threads import map_in_threads

_FILES_PER_CACHE_ENTRY = 1024
LOCAL_MODEL_PREFIX = "local-dir:"


def get_cached_hash(
    cache_directory: Path | None, cache_key: object, compute_hash: Callable[[], str]
) -> str:
    """Return the hash that is cached under `cache_key`, or call `compute_hash` and cache it.

    Args:
        cache_directory: The cache, which processes may share. None disables caching.
        cache_key: A JSON-serializable value that changes whenever the hash can change.
        compute_hash: A function that returns a result of `hash_json`.
    """
    if cache_directory is None:
        return compute_hash()
    entry_path = cache_directory / hash_json(cache_key)
    with suppress(OSError, UnicodeDecodeError):
        entry = entry_path.read_text()
        if entry.endswith("\n"):  # An entry without the newline was not written completely.
            return entry.rstrip()
    content_hash = compute_hash()
    with suppress(OSError):  # If the write fails, the next call computes the hash again.
        cache_directory.mkdir(parents=True, exist_ok=True)
        entry_path.write_text(content_hash + "\n")
    return content_hash


def hash_files(
    directory: Path, relative_paths: Iterable[str], cache_directory: Path | None = None
) -> str:
    """Hash the names and the bytes of `relative_paths` under `directory`.

    Timestamps never affect the hash. With `cache_directory`, timestamps only decide which files are
    read again, so that an unchanged file costs one `stat` call.
    """
    batch_hashes = []
    for batch in batched(relative_paths, _FILES_PER_CACHE_ENTRY):
        signatures = [_get_file_signature(f"{directory}/{path}") for path in batch]
        compute_hash = partial(_hash_batch, directory, batch)
        batch_hashes.append(get_cached_hash(cache_directory, [batch, signatures], compute_hash))
    return hash_json(batch_hashes)


def hash_local_model(model_name: str, cache_directory: Path | None = None) -> list[str]:
    """Return a hash of each file of a `local-dir:PATH` model, or an empty list for other names.

    `cache_directory` is passed to `hash_files`.
    """
    if not model_name.startswith(LOCAL_MODEL_PREFIX):
        return []
    directory = Path(model_name.removeprefix(LOCAL_MODEL_PREFIX)).expanduser()
    paths = [path for path in sorted(directory.glob("[!.]*")) if path.is_file()]
    return [hash_files(directory, [path.name], cache_directory) for path in paths]


def hash_file_once(path: Path) -> str:
    """Return `hash_file(path)`. This process reads the file again only after it has changed."""
    return _hash_file_version(path.absolute(), _get_file_signature(str(path)))


@cache
def _hash_file_version(path: Path, signature: str | None) -> str:
    """Return `hash_file(path)`. `signature` is only a part of the cache key."""
    return hash_file(path)


def _get_file_signature(path: str) -> str | None:
    """Return a string that changes whenever the file `path` is written, or None if it is missing.

    The string includes the inode's change time, which programs cannot restore after a write.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (Path is much slower)
    except OSError:
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _hash_batch(directory: Path, relative_paths: Sequence[str]) -> str:
    """Read each of `relative_paths` under `directory`, and hash the names and the bytes."""

    def hash_readable_file(relative_path: str) -> str | None:
        """Return the hash of the file `relative_path`, or None if it is missing or unreadable."""
        try:
            return hash_file(directory / relative_path)
        except (FileNotFoundError, PermissionError):
            return None  # The stage that reads the file reports the error.

    return hash_json([relative_paths, map_in_threads(hash_readable_file, relative_paths)])
