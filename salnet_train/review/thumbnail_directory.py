"""The directory beside a large gallery's page, which holds the gallery's thumbnails."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from salprep.io.atomic import write_atomically

# This is not an image suffix, so a later command does not list the thumbnails as photos.
_SUFFIX = ".thumb"


class ThumbnailDirectory:
    """The directory `<stem>_files` beside the page at `page_path`.

    Each thumbnail is named after the hash of its content. The name therefore shows that SalNet
    wrote the file and that nobody has edited it, so the overwrite rule needs no record here.
    """

    def __init__(self, page_path: Path) -> None:
        self._path = page_path.with_name(f"{page_path.stem}_files")
        self._used_names: set[str] = set()

    def add_thumbnail(self, thumbnail: bytes) -> str:
        """Store the JPEG `thumbnail`, and return its URL relative to the page."""
        path = self._path / _compute_file_name(thumbnail)
        if not path.exists():
            with write_atomically(path, fsync=False) as temporary_path:
                temporary_path.write_bytes(thumbnail)
        self._used_names.add(path.name)
        return f"{quote(os.fsencode(self._path.name))}/{path.name}"

    def remove_unused_thumbnails(self) -> None:
        """Delete the thumbnails of earlier galleries, and the directory if it is then empty."""
        for path in self._path.glob(f"*{_SUFFIX}"):
            is_unused = path.name not in self._used_names and path.is_file()
            if is_unused and path.name == _compute_file_name(path.read_bytes()):
                path.unlink()
                with suppress(OSError):  # The directory is not empty yet.
                    self._path.rmdir()


def _compute_file_name(thumbnail: bytes) -> str:
    return hashlib.blake2b(thumbnail, digest_size=8).hexdigest() + _SUFFIX
