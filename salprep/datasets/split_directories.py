"""The `split_folders` format: {train,val,test}/<class>/<image>."""

from collections.abc import Iterator
from pathlib import Path

from salprep.datasets.class_entries import iter_class_entries
from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import SPLITS, Entries, Entry, sort_entries
from salprep.datasets.label_files import list_csv_files
from salprep.datasets.split_names import is_standard_split_name, select_split_paths
from salprep.errors import InputError
from salprep.io.directories import describe_directory, list_subdirectories


def _list_split_directories(directory: Path) -> list[tuple[str, Path]]:
    """Return a (split, path) pair for each subdirectory of `directory` with a split's name."""
    return select_split_paths(list_subdirectories(directory), lambda path: path.name)


def _matches_directory(directory: Path) -> bool:
    """Return whether the subdirectories of `directory` are splits rather than classes."""
    paths = [path for _, path in _list_split_directories(directory)]
    # A `train` or `novel` directory that contains only files can be a class.
    nested_names = [path.name for path in paths if list_subdirectories(path)]
    if len(nested_names) > 1 or any(map(is_standard_split_name, nested_names)):
        return True
    # Several split directories without class directories are an error that `_list_entries`
    # reports, unless a CSV file can give the class of each image.
    standard_name_count = sum(is_standard_split_name(path.name) for path in paths)
    return standard_name_count > 1 and not list_csv_files(directory)


def _iter_entries(directory: Path) -> Iterator[Entry]:
    """Yield an entry for each image at <split>/<class>/<image> in `directory`."""
    for split, split_directory in _list_split_directories(directory):
        yield from iter_class_entries(split_directory, split, f"{split_directory.name}/")


def _list_entries(directory: Path) -> Entries:
    """List the images in `directory`. Raise InputError if train, val or test is missing."""
    entries = sort_entries(directory, _iter_entries(directory))
    missing_splits = [split for split in SPLITS if split not in entries.splits]
    if missing_splits:
        raise InputError(
            f"{directory} has no {' or '.join(missing_splits)} directory. "
            f"{describe_directory(directory)} Create each missing directory and move some of the "
            "classes into it. Alternatively, put all class directories in one directory, and "
            "SalNet assigns the classes to splits."
        )
    return entries


FORMAT = DatasetFormat(
    name="split_folders", matches_directory=_matches_directory, list_entries=_list_entries
)
