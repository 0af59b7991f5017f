"""The registry of dataset formats.

To add a format, write a module that defines a `DatasetFormat`, and add it to `DATASET_FORMATS`.
Listing a dataset decodes no image, so the workflow can list every dataset while it plans.
"""

from itertools import islice
from pathlib import Path

from salprep.datasets import (
    class_directories,
    cub,
    labels_csv,
    openmic,
    parquet,
    pickles,
    split_csvs,
    split_directories,
)
from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import LAYOUT_HINT, Entries
from salprep.datasets.split_assignment import apply_generated_split
from salprep.errors import InputError
from salprep.io.directories import has_images, has_top_level_images, list_subdirectories
from salprep.io.path_summaries import list_conversion_advice

# The first format that matches a directory is used. The last format matches every directory.
DATASET_FORMATS: dict[str, DatasetFormat] = {
    dataset_format.name: dataset_format
    for dataset_format in (
        openmic.FORMAT,
        split_directories.FORMAT,
        split_csvs.FORMAT,
        pickles.REN_FORMAT,
        pickles.GIDARIS_FORMAT,
        parquet.FORMAT,
        labels_csv.FORMAT,
        cub.FORMAT,
        class_directories.FORMAT,
    )
}


def get_dataset_format(directory: Path) -> DatasetFormat:
    """Return the format of the dataset in `directory`. See `locate_dataset`."""
    _, dataset_format = locate_dataset(directory)
    return dataset_format


def locate_dataset(directory: Path) -> tuple[Path, DatasetFormat]:
    """Return the root directory of the dataset in `directory`, and the dataset's format.

    The format is the first entry of `DATASET_FORMATS` that matches the root. The root is normally
    `directory`. However, unpacking an archive often adds enclosing directories, as in
    `directory`/download/photos/<class>, and the root is then the innermost such directory.

    Raises:
        InputError: If `directory` is not a directory.
    """
    if not directory.is_dir():
        sentences = [f"{directory} is not a directory.", *list_conversion_advice([directory.name])]
        raise InputError(" ".join([*sentences, LAYOUT_HINT]))
    dataset_format = next(
        dataset_format
        for dataset_format in DATASET_FORMATS.values()
        if dataset_format.matches_directory(directory)
    )
    if dataset_format is not class_directories.FORMAT:
        return directory, dataset_format
    if subdirectory := _find_only_data_subdirectory(directory):
        root, root_format = locate_dataset(subdirectory)
        is_single_class = root_format is class_directories.FORMAT and not list_subdirectories(root)
        if not is_single_class:
            return root, root_format
    return directory, class_directories.FORMAT


def _find_only_data_subdirectory(directory: Path) -> Path | None:
    """Return the subdirectory that contains all of the data in `directory`, if there is one."""
    # The masks of CUB-200-2011 are images too, and unpack to a sibling directory segmentations/.
    if cub.FORMAT.matches_directory(directory / cub.ROOT_NAME):
        return directory / cub.ROOT_NAME
    # Other datasets with an index file may also have masks next to their images.
    if (directory / "images.txt").is_file() and (directory / "images").is_dir():
        return directory / "images"
    subdirectories = list_subdirectories(directory)
    if len(subdirectories) > 1:
        subdirectories = list(islice(filter(has_images, subdirectories), 2))
    if len(subdirectories) == 1 and not has_top_level_images(directory):
        return subdirectories[0]
    return None


def list_dataset(directory: Path, split_file: Path | None = None) -> Entries:
    """List the images of a dataset, in the row order of its stores.

    Args:
        directory: The dataset's directory, in any registered format.
        split_file: The CSV file of a previously generated split. The file need not exist, and is
            ignored if the dataset has a predefined split.

    Raises:
        InputError: If the dataset is incomplete or inconsistent, or `split_file` is invalid.
    """
    root, dataset_format = locate_dataset(directory)
    entries = dataset_format.list_entries(root)
    if dataset_format.generates_split:
        entries = apply_generated_split(root, entries, split_file)
    if root != directory:
        return entries.add_path_prefix(f"{root.relative_to(directory).as_posix()}/")
    return entries
