"""Traversal of directories, omitting the names that `is_ignored_file` matches."""

import os
from collections.abc import Iterator
from pathlib import Path

from salprep.errors import InputError
from salprep.io.file_names import has_image_suffix, is_ignored_file, normalize_nfc
from salprep.io.path_summaries import format_count, format_examples, format_suffix_counts


def walk_files(directory: Path, prefix: str = "") -> Iterator[str]:
    """Yield the relative path of each file under `directory`, recursively and in sorted order.

    Each path is prefixed with `prefix`. Names that match `is_ignored_file` are omitted.

    Raises:
        InputError: `directory` is not a directory, or contains a cycle of symbolic links.
    """
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.")
    if prefix and directory.is_symlink():
        _check_link_is_acyclic(directory)
    with os.scandir(directory) as entries:
        names = [
            f"{entry.name}/" if entry.is_dir() else entry.name
            for entry in entries
            if not is_ignored_file(entry.name)
        ]
    # ASCII names are already in NFC form, and sort much faster without a key function.
    names.sort(key=None if all(map(str.isascii, names)) else normalize_nfc)
    for name in names:
        if name[-1] == "/":
            yield from walk_files(directory / name, prefix + name)
        else:
            yield prefix + name


def _check_link_is_acyclic(link: Path) -> None:
    """Raise InputError if the symbolic `link` points to a directory that contains `link`."""
    target = link.resolve()
    if any(parent.resolve() == target for parent in link.absolute().parents):
        raise InputError(
            f"The symbolic link {link} points to {target}, which contains the link, so the same "
            "images would be listed repeatedly. Remove the link."
        )


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the sorted subdirectories of `directory`, omitting ignored names."""
    with os.scandir(directory) as entries:
        names = [entry.name for entry in entries if entry.is_dir()]
    return [directory / name for name in sorted(names) if not is_ignored_file(name)]


def has_top_level_images(directory: Path) -> bool:
    """Return whether `directory` itself, not counting its subdirectories, contains an image."""
    with os.scandir(directory) as entries:
        return any(
            has_image_suffix(entry.name) and not is_ignored_file(entry.name) and not entry.is_dir()
            for entry in entries
        )


def has_images(directory: Path) -> bool:
    """Return whether `directory` contains an image at any depth."""
    return has_top_level_images(directory) or any(map(has_image_suffix, walk_files(directory)))


def describe_directory(directory: Path) -> str:
    """Return a sentence that lists the subdirectories of `directory` and counts its files."""
    subdirectory_names = [path.name for path in list_subdirectories(directory)]
    with os.scandir(directory) as entries:
        file_names = sorted(
            entry.name
            for entry in entries
            if not entry.is_dir() and not is_ignored_file(entry.name)
        )
    phrases = []
    if subdirectory_names:
        count = format_count(len(subdirectory_names), "subdirectory", "subdirectories")
        phrases.append(f"{count} ({format_examples(subdirectory_names)})")
    if file_names:
        phrases.append(format_suffix_counts(file_names))
    return f"{directory} contains {' and '.join(phrases) or 'no visible files'}."
