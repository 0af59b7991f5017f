"""`--sort-into`: a directory with one subdirectory for each label, and a copy of each photo.

No file is ever replaced. A copy is deleted only if SalNet wrote it, it has not been edited, and the
same photo has just been copied to the directory of another label.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from salnet_train.review.file_names import FileNameAllocator, assign_label_directories
from salprep.errors import InputError
from salprep.io.atomic import check_writable, write_atomically
from salprep.io.directories import list_subdirectories
from salprep.io.file_names import is_ignored_file
from salprep.io.hashing import hash_file
from salprep.io.output_record import RECORD_NAME, OutputRecord
from salprep.io.overwrite import protect_outputs

_COMMAND = "salnet predict"


def check_sort_directory(output_directory: Path, input_paths: Iterable[Path]) -> None:
    """Create `output_directory`, and check that photos can be sorted into it.

    Args:
        output_directory: The value of `--sort-into`.
        input_paths: The files and directories that contain the queries and the examples.

    Raises:
        InputError: `output_directory` is not writable, or overlaps one of `input_paths`.
    """
    _check_no_overlap(output_directory, input_paths)
    check_writable(output_directory / RECORD_NAME)


def sort_photos(label_by_path: Mapping[Path, str], output_directory: Path) -> dict[Path, Path]:
    """Copy each photo to `output_directory`/<label>/, and delete its copies under other labels.

    Args:
        label_by_path: The label of each photo.
        output_directory: The parent of the label directories. It may contain other files.

    Returns:
        The path of each photo's copy, by the photo's path.

    Raises:
        InputError: A photo is inside `output_directory`, or a copy cannot be written.
    """
    check_sort_directory(output_directory, label_by_path)
    directory_by_label = assign_label_directories(label_by_path.values(), output_directory)
    hash_by_path = {path: hash_file(path) for path in label_by_path}
    unused_copies = _find_existing_copies(output_directory, hash_by_path)

    allocator = FileNameAllocator()
    copy_by_path = {}
    source_by_new_copy = {}
    for path, label in label_by_path.items():
        directory = directory_by_label[label]
        if existing_copies := unused_copies[directory, hash_by_path[path]]:
            copy_by_path[path] = existing_copies.pop(0)
        else:
            copy_by_path[path] = allocator.allocate_path(directory, path.name)
            source_by_new_copy[copy_by_path[path]] = path

    _copy_files(source_by_new_copy, output_directory)
    _remove_recorded_copies(unused_copies, output_directory)
    return copy_by_path


def _check_no_overlap(output_directory: Path, input_paths: Iterable[Path]) -> None:
    """Raise InputError if `output_directory` contains one of `input_paths`, or is inside one."""
    resolved_directory = output_directory.resolve()
    for path in input_paths:
        resolved_path = path.resolve()
        if resolved_path.is_relative_to(resolved_directory) or resolved_directory.is_relative_to(
            resolved_path
        ):
            raise InputError(
                f"--sort-into {output_directory} overlaps the input {path}, so the copies would be "
                "mixed with the originals. Choose a separate directory."
            )


def _find_existing_copies(
    output_directory: Path, hash_by_path: Mapping[Path, str]
) -> defaultdict[tuple[Path, str], list[Path]]:
    """Find the files in the label directories that have the content of one of the photos.

    Args:
        output_directory: The parent of the label directories.
        hash_by_path: The content hash of each photo.

    Returns:
        The paths of the files, by label directory and content hash.
    """
    photo_sizes = {path.stat().st_size for path in hash_by_path}
    photo_hashes = set(hash_by_path.values())
    copies = defaultdict(list)
    for directory in list_subdirectories(output_directory):
        if directory.is_symlink():
            continue
        for path in sorted(directory.iterdir()):
            if is_ignored_file(path.name) or not path.is_file() or path.is_symlink():
                continue
            # The comparison of sizes avoids reading most of the unrelated files.
            if path.stat().st_size in photo_sizes:
                content_hash = hash_file(path)
                if content_hash in photo_hashes:
                    copies[directory, content_hash].append(path)
    return copies


def _copy_files(source_by_copy: Mapping[Path, Path], output_directory: Path) -> None:
    """Create each copy in `source_by_copy`, and add it to the record in `output_directory`."""
    with protect_outputs(
        _COMMAND,
        list(source_by_copy),
        source_by_copy.values(),
        overwrite=False,
        record_directory=output_directory,
    ):
        for copy_path, source_path in source_by_copy.items():
            with write_atomically(copy_path, fsync=False) as temporary_path:
                shutil.copy2(source_path, temporary_path)


def _remove_recorded_copies(
    copies: Mapping[tuple[Path, str], list[Path]], output_directory: Path
) -> None:
    """Delete those `copies` that SalNet wrote, and each label directory that becomes empty.

    Args:
        copies: The paths of files, by label directory and content hash.
        output_directory: The directory that contains the record of SalNet's outputs.
    """
    record = OutputRecord(output_directory)
    for (directory, content_hash), paths in copies.items():
        for path in paths:
            if any(entry.content_hash == content_hash for entry in record.get_entries(path)):
                path.unlink()
                with suppress(OSError):  # The directory is not empty.
                    directory.rmdir()
