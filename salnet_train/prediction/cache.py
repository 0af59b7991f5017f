"""The embedding cache: a size-limited directory with one file for each entry.

An entry starts with a checksum, so an incomplete or corrupt entry is a cache miss. Processes can
therefore share the directory without locks, and can be killed at any time. The modification time
of an entry is the time of its last use.
"""

import os
import shutil
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from salprep.errors import InputError

SIZE_LIMIT_VARIABLE = "SALNET_CACHE_MB"
DEFAULT_SIZE_LIMIT_MB = 2000
BYTES_PER_MB = 10**6
# The cache leaves most of a nearly full disk free, because the outputs may be on the same disk.
MAX_AVAILABLE_SPACE_FRACTION = 0.25
# Eviction scans the whole directory, so it frees this fraction of the size limit at once.
EVICTION_FRACTION = 0.1
CHECKSUM_BYTES = 4


def get_cache_directory() -> Path:
    """Return the cache's directory, which is under XDG_CACHE_HOME or else under ~/.cache."""
    base_directory = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not base_directory.is_absolute():  # The XDG specification ignores a relative path.
        base_directory = Path.home() / ".cache"
    return base_directory / "salnet" / "embeddings"


def open_cache() -> "EmbeddingCache | None":
    """Return the user's cache, or None if its size limit is 0 or the user has no home directory.

    Raises:
        InputError: If the environment variable SIZE_LIMIT_VARIABLE is not a non-negative integer.
    """
    size_limit = os.environ.get(SIZE_LIMIT_VARIABLE) or str(DEFAULT_SIZE_LIMIT_MB)
    if not size_limit.isdecimal():
        raise InputError(
            f"Expected {SIZE_LIMIT_VARIABLE} to be a whole number of megabytes, or 0 to disable "
            f"the embedding cache, but got '{size_limit}'."
        )
    max_bytes = int(size_limit) * BYTES_PER_MB
    try:
        return EmbeddingCache(get_cache_directory(), max_bytes) if max_bytes else None
    except RuntimeError:  # `Path.home` raises this error if there is no home directory.
        return None


def clear_cache() -> int:
    """Delete every entry of the user's cache, and return the number of bytes that were freed."""
    entries = _list_entries(get_cache_directory())
    for path in entries:
        Path(path).unlink(missing_ok=True)
    return sum(status.st_size for status in entries.values())


class EmbeddingCache:
    """Stores byte strings by key, and evicts the least recently used entries.

    No method raises OSError, because a prediction must succeed without the cache.

    Args:
        directory: The directory of the entries. It is created by the first write.
        max_bytes: The limit on the total size of the entries.
    """

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self._directory = directory
        self._max_bytes = max_bytes
        self._writable_bytes = 0  # The number of bytes that may be written before an eviction.
        self._has_logged_error = False

    def read_entry(self, key: str) -> bytes | None:
        """Return the payload stored under `key`, or None if the entry is missing or corrupt."""
        path = self._directory / key
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum != _compute_checksum(key, payload):
            return None
        with suppress(OSError):  # A read-only cache is still usable.
            os.utime(path)
        return payload

    def write_entry(self, key: str, payload: bytes) -> None:
        """Store `payload` under `key` if it fits. Only the first failure is logged to stderr."""
        content = _compute_checksum(key, payload) + payload
        try:
            if len(content) > self._writable_bytes:
                # Entries contain thumbnails of the user's photos, so the directory is private.
                self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._writable_bytes = self._evict_entries()
            if len(content) <= self._writable_bytes:
                self._writable_bytes -= len(content)
                (self._directory / key).write_bytes(content)
        except OSError as error:
            if not self._has_logged_error:
                self._has_logged_error = True
                print(
                    f"Cannot write to the embedding cache {self._directory}: {error.strerror}. "
                    "Continuing without caching. To move the cache, set XDG_CACHE_HOME.",
                    file=sys.stderr,
                )

    def _evict_entries(self) -> int:
        """Delete the least recently used entries until EVICTION_FRACTION of the limit is free.

        Returns:
            The number of bytes that may be written before the next call. It is EVICTION_FRACTION of
            the limit even if more is free, because other processes may be writing too.
        """
        entries = _list_entries(self._directory)
        used_bytes = sum(status.st_size for status in entries.values())
        available_bytes = used_bytes + shutil.disk_usage(self._directory).free
        max_bytes = min(self._max_bytes, MAX_AVAILABLE_SPACE_FRACTION * available_bytes)
        writable_bytes = int(EVICTION_FRACTION * max_bytes)
        for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
            if used_bytes + writable_bytes <= max_bytes:
                break
            Path(path).unlink(missing_ok=True)
            used_bytes -= entries[path].st_size
        return writable_bytes


def _compute_checksum(key: str, payload: bytes) -> bytes:
    """Return the CRC-32 of `key` and `payload`, which also detects an entry under a wrong key."""
    return zlib.crc32(payload, zlib.crc32(key.encode())).to_bytes(CHECKSUM_BYTES)


def _list_entries(directory: Path) -> dict[str, os.stat_result]:
    """Return the status of each file in `directory`, by path. `directory` need not exist."""
    entries = {}
    with suppress(FileNotFoundError), os.scandir(directory) as children:
        for child in children:
            with suppress(FileNotFoundError):  # Another process may have evicted the entry.
                if child.is_file():
                    entries[child.path] = child.stat()
    return entries
