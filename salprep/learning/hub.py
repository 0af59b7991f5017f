"""Files of the Hugging Face Hub, which are downloaded only if the Hub's local cache lacks them."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

from salprep.errors import InputError


class DownloadError(InputError):
    """A file of a pretrained model cannot be downloaded."""


def fetch_hub_file(repository: str, revision: str | None, file_names: Sequence[str]) -> Path:
    """Return the local path of a Hub file, downloading it unless an intact copy is cached.

    Args:
        repository: The repository's ID, such as "timm/resnet18.a1_in1k".
        revision: A branch, a tag or a commit. None selects the main branch.
        file_names: Alternative names of the file, in order of preference.

    Raises:
        DownloadError: The request is refused, the transfer fails, or the file arrives corrupt.
    """
    try:
        path = find_cached_file(repository, revision, file_names)
        if path and _has_valid_checksum(path):
            return path
        path = _download_file(repository, revision, file_names, replace_cached=path is not None)
    except Exception as error:  # The HTTP and Xet clients' errors have no common base class.
        # LocalEntryNotFoundError reports a connection failure even for an HTTP status such as 403.
        cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) else None
        description = " ".join(str(cause or error).split())
        raise DownloadError(
            f"Cannot download {repository} from the Hugging Face Hub: {description}"
        ) from None
    if not _has_valid_checksum(path):
        raise DownloadError(
            f"The download of {repository} is corrupt: the SHA-256 hash of {path} differs from "
            "the hash that the Hugging Face Hub lists. Try again to repeat the download."
        )
    return path


def find_cached_file(
    repository: str, revision: str | None, file_names: Sequence[str]
) -> Path | None:
    """Return the path of the first of `file_names` that is in the local cache, if any."""
    for file_name in file_names:
        path = try_to_load_from_cache(repository, file_name, revision=revision)
        if isinstance(path, str):
            return Path(path)
    return None


def _download_file(
    repository: str, revision: str | None, file_names: Sequence[str], replace_cached: bool
) -> Path:
    """Download the first of `file_names` that `repository` has, and return its local path."""
    file_name, *alternative_names = file_names
    try:
        return Path(
            hf_hub_download(repository, file_name, revision=revision, force_download=replace_cached)
        )
    except RemoteEntryNotFoundError:
        if not alternative_names:
            raise
    return _download_file(repository, revision, alternative_names, replace_cached)


def _has_valid_checksum(path: Path) -> bool:
    """Return False if the cached file `path` has a known SHA-256 hash and does not match it.

    huggingface_hub checks only the size of an HTTP download. It stores a large file as a symbolic
    link to a blob, and the blob's name is the hash that the Hub lists.
    """
    blob_name = path.readlink().name if path.is_symlink() else ""
    if not re.fullmatch("[0-9a-f]{64}", blob_name):
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == blob_name
