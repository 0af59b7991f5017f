"""Lookup of image files by the file names in a CSV file of labels."""

import posixpath
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from salprep.io.file_names import get_stem, has_image_suffix, normalize_nfc
from salprep.io.listing import list_images


class ImageMatch(NamedTuple):
    """An image that a name in a labels file may refer to.

    Attributes:
        base_directory: The top-level subdirectory to which the name is relative, or "" if the name
            is relative to the dataset's directory.
        path: The image's path relative to the dataset's directory.
    """

    base_directory: str
    path: str


class ImageIndex:
    """The images under a dataset's `directory`, indexed by the names that may refer to them."""

    def __init__(self, directory: Path) -> None:
        self._absolute_prefix = normalize_nfc(f"{directory.resolve()}/")
        self._matches_by_stem: dict[str, list[ImageMatch]] = defaultdict(list)
        for path in list_images(directory):
            stem = get_stem(path)
            self._matches_by_stem[stem].append(ImageMatch("", path))
            if "/" in stem:
                base_directory, inner_stem = stem.split("/", maxsplit=1)
                self._matches_by_stem[inner_stem].append(ImageMatch(base_directory, path))

    def find_matches(self, file_name: str, label: str) -> list[ImageMatch]:
        """Return the images named `label`/`file_name`, or else those named `file_name`.

        `file_name` may be absolute, may use backslashes, and may omit the suffix.
        """
        name = posixpath.normpath(normalize_nfc(file_name).replace("\\", "/"))
        name = name.removeprefix(self._absolute_prefix)
        stem, suffix = posixpath.splitext(name) if has_image_suffix(name) else (name, "")
        matches_in_class = self._matches_by_stem.get(f"{normalize_nfc(label)}/{stem}")
        matches = matches_in_class or self._matches_by_stem.get(stem, [])
        return [match for match in matches if match.path.lower().endswith(suffix.lower())]
