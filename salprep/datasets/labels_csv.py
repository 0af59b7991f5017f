"""The `labels_csv` format: one CSV file, called the labels file, gives the class of each image."""

from itertools import islice
from pathlib import Path

from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import SPLITS, Entries
from salprep.datasets.image_index import ImageIndex
from salprep.datasets.label_files import (
    LabelCollector,
    has_label_header,
    list_csv_files,
    read_class_splits,
    read_label_rows,
)
from salprep.datasets.split_names import is_standard_split_name
from salprep.errors import InputError
from salprep.io.csv_reader import CsvRow
from salprep.io.directories import has_top_level_images, list_subdirectories
from salprep.io.path_summaries import format_examples

# A subdirectory with one of these names takes precedence over others with the same file names,
# such as a competition's unlabelled test/ directory.
_PREFERRED_DIRECTORY_NAMES = ("images", "train", "train_images")


def _has_class_directories(directory: Path) -> bool:
    """Return whether `directory` has enough subdirectories of images to use them as classes."""
    subdirectories = list_subdirectories(directory)
    if sum(is_standard_split_name(path.name) for path in subdirectories) > 1:
        return False
    image_directories = islice(filter(has_top_level_images, subdirectories), len(SPLITS))
    return len(list(image_directories)) == len(SPLITS)


def _is_named_labels(csv_path: Path) -> bool:
    return csv_path.stem.lower() == "labels"


def _overrides_class_directories(csv_path: Path) -> bool:
    """Return whether `csv_path` groups the images differently from the subdirectories next to it.

    For an invalid file, the result is True only if the file has the stem `labels` and a valid
    header. `_list_entries` then reports the invalid content.
    """
    try:
        rows = read_label_rows(csv_path)
    except InputError:
        return _is_named_labels(csv_path) and has_label_header(csv_path)
    index = ImageIndex(csv_path.parent)
    pairs = set()  # Each pair is the subdirectory and the label of an image.
    for _, (file_name, label) in rows:
        matches = index.find_matches(file_name, label)
        if len(matches) == 1:
            pairs.add((matches[0].path.partition("/")[0], label))
    subdirectory_count = len({subdirectory for subdirectory, _ in pairs})
    label_count = len({label for _, label in pairs})
    is_one_to_one = len(pairs) == subdirectory_count == label_count
    return not is_one_to_one


def _matches_directory(directory: Path) -> bool:
    """Return whether a CSV file, rather than the subdirectories of `directory`, gives the classes.

    A CSV file next to only one or two directories of images matches even if its header is invalid,
    so that `_list_entries` reports the header.
    """
    csv_paths = list_csv_files(directory)
    if not csv_paths:
        return False
    if any(is_standard_split_name(path.stem) for path in csv_paths):
        return True
    if _has_class_directories(directory):
        return any(map(_overrides_class_directories, csv_paths))
    has_flat_images = any(map(has_top_level_images, [directory, *list_subdirectories(directory)]))
    return has_flat_images or any(map(has_label_header, csv_paths))


def _find_labels_file(directory: Path) -> Path:
    """Return the CSV file in `directory` that has labels, or else the first CSV file.

    Raises:
        InputError: If several CSV files have labels, or if the classes could come from either the
            file or the subdirectories.
    """
    csv_paths = list_csv_files(directory)
    label_paths = list(filter(has_label_header, csv_paths)) if len(csv_paths) > 1 else csv_paths
    if len(label_paths) > 1:
        raise InputError(
            f"Expected one CSV file with labels in {directory}, but found {len(label_paths)}: "
            f"{', '.join(path.name for path in label_paths)}. Merge them or keep only one. To "
            "define the splits yourself, use the three files train.csv, val.csv and test.csv."
        )
    csv_path = (label_paths or csv_paths)[0]
    has_explicit_name = _is_named_labels(csv_path) or is_standard_split_name(csv_path.stem)
    if not has_explicit_name and _has_class_directories(directory):
        raise InputError(
            f"{csv_path} and the subdirectories of {directory} give different classes. To use the "
            "file's classes, rename it to labels.csv. To use the subdirectories as classes, move "
            "the file out of the dataset."
        )
    return csv_path


def _select_base_directories(index: ImageIndex, csv_path: Path, rows: list[CsvRow]) -> set[str]:
    """Return the values of `ImageMatch.base_directory` to accept for the `rows` of `csv_path`.

    If a preferred directory has any image of `rows`, only that directory is accepted. A missing
    image is then never replaced by an unrelated image with the same name in another directory.
    """
    base_directories = {
        match.base_directory for row in rows for match in index.find_matches(*row.values)
    }
    directory_by_lowercase_name = {name.lower(): name for name in sorted(base_directories)}
    for name in (csv_path.stem.lower(), *_PREFERRED_DIRECTORY_NAMES, ""):
        if name in directory_by_lowercase_name:
            return {directory_by_lowercase_name[name]}
    return base_directories


def _list_entries(directory: Path) -> Entries:
    """Return an entry for each image that is listed in the labels file in `directory`.

    The `split` of an entry is "", unless the file assigns the classes to splits.
    """
    csv_path = _find_labels_file(directory)
    rows = read_label_rows(csv_path)
    index = ImageIndex(directory)
    base_directories = _select_base_directories(index, csv_path, rows)

    def find_image(file_name: str, label: str) -> str | None:
        """Return the relative path of a row's image, or None. Raise InputError if ambiguous."""
        matches = index.find_matches(file_name, label)
        paths = [match.path for match in matches if match.base_directory in base_directories]
        if len(paths) > 1:
            raise InputError(
                f"The name '{file_name}' in {csv_path} matches several images: "
                f"{format_examples(paths)}. Replace the name with the correct one of these paths."
            )
        return paths[0] if paths else None

    collector = LabelCollector(directory)
    collector.add_rows(csv_path, rows, "", find_image)
    entries = collector.list_entries(
        "Expected each name to be relative to that directory, or to one of its subdirectories."
    )
    split_by_label = read_class_splits(csv_path)
    return Entries(entry._replace(split=split_by_label.get(entry.label, "")) for entry in entries)


FORMAT = DatasetFormat(
    name="labels_csv",
    matches_directory=_matches_directory,
    list_entries=_list_entries,
    generates_split=True,
    has_external_labels=True,
)
