"""The `csv` format: train.csv, val.csv and test.csv list the image files and their classes."""

import os
from functools import partial
from pathlib import Path

from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import SPLITS, Entries, sort_entries
from salprep.datasets.label_files import LabelCollector, has_label_header, read_label_rows
from salprep.datasets.per_split_files import PerSplitFiles
from salprep.datasets.split_names import is_standard_split_name

_CSV_FILES = PerSplitFiles(
    "{}.csv", advice="To let SalNet assign the classes to splits, list all images in one CSV file."
)
_LOCATION_HINT = (
    "Expected each image at 'images/<name>', 'images/<class>/<name>', '<class>/<name>', '<name>' "
    "or '<split>/<name>'."
)


def _matches_directory(directory: Path) -> bool:
    """Return whether `directory` has CSV files with labels for several splits.

    A competition's `train.csv` next to a `test.csv` without labels is not a split of the classes.
    """
    split_files = _CSV_FILES.list_files(directory)
    if len({split for split, _ in split_files}) == len(SPLITS):
        return True
    paths = [path for _, path in split_files]
    has_standard_name = any(is_standard_split_name(path.stem) for path in paths)
    return has_standard_name and len(paths) > 1 and sum(map(has_label_header, paths)) > 1


def _find_image(directory: Path, split_name: str, file_name: str, label: str) -> str | None:
    """Find the image that the file `split_name`.csv lists as `file_name` with the class `label`.

    Returns:
        The image's path relative to `directory`, or None if no supported layout has the image.
    """
    file_name = file_name.replace("\\", "/")
    candidate_paths = (
        f"images/{file_name}",  # Ravi and Larochelle's layout
        f"images/{label}/{file_name}",  # EasyFSL's layout, which has ImageNet's class directories
        f"{label}/{file_name}",
        file_name,
        f"{split_name}/{file_name}",
    )
    for path in candidate_paths:
        # This check runs for every image, and `Path.is_file` is much slower.
        if os.path.isfile(f"{directory}/{path}"):  # noqa: PTH113
            return path
    return None


def _list_entries(directory: Path) -> Entries:
    """Return an entry for each image that is listed in the CSV files in `directory`."""
    collector = LabelCollector(directory)
    for split, csv_path in _CSV_FILES.find_files(directory).items():
        find_image = partial(_find_image, directory, csv_path.stem)
        collector.add_rows(csv_path, read_label_rows(csv_path), split, find_image)
    return sort_entries(directory, collector.list_entries(_LOCATION_HINT))


FORMAT = DatasetFormat(
    name="csv",
    matches_directory=_matches_directory,
    list_entries=_list_entries,
    has_external_labels=True,
)
