"""Reading of the CSV files that give the class of each image."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path

from salprep.datasets.entries import Entry
from salprep.datasets.label_spelling import check_label_spellings
from salprep.datasets.split_names import parse_split_name
from salprep.errors import InputError
from salprep.io.csv_reader import CsvRow, open_table, read_columns
from salprep.io.file_names import is_ignored_file, normalize_nfc
from salprep.io.path_summaries import format_examples

# The accepted names of the two columns, in order of preference.
_FILE_COLUMNS = (
    "filename", "image_name", "file_name", "filepath", "file_path", "image_path", "path", "file",
    "image", "img", "image_id", "id",
)  # fmt: skip
_CLASS_COLUMNS = (
    "label", "class_name", "labels", "class", "category", "species", "breed", "target",
)  # fmt: skip
# These are the headers of Ravi and Larochelle's and of EasyFSL's files.
_STANDARD_HEADERS = (("filename", "label"), ("image_name", "class_name"))
_HEADERS = (*_STANDARD_HEADERS, *product(_FILE_COLUMNS, _CLASS_COLUMNS))
# Spreadsheets, pandas, R and databases write these in place of a missing value.
_MISSING_VALUES = frozenset((
    "#DIV/0!", "#N/A", "#NAME?", "#REF!", "#VALUE!", "<NA>", "N/A", "n/a", "NA", "NaN", "nan",
    "NULL", "null",
))  # fmt: skip
_MAX_REPORTED_MISSING_IMAGES = 20

# Takes a row's file name and class, and returns the image's path relative to the dataset's
# directory, or None if the image does not exist.
type ImageFinder = Callable[[str, str], str | None]


def list_csv_files(directory: Path) -> list[Path]:
    """Return the sorted CSV and TSV files in `directory` that could contain labels.

    A competition's `sample_submission.csv` is omitted, because its labels are placeholders.
    """
    return sorted(
        path
        for path in directory.glob("*.[ct]sv", case_sensitive=False)
        if not is_ignored_file(path.name) and "submission" not in path.name.lower()
    )


def has_label_header(csv_path: Path) -> bool:
    """Return whether `csv_path` is a readable CSV file with columns for file names and classes."""
    try:
        open_table(csv_path, *_HEADERS)
    except InputError:
        return False
    return True


def read_label_rows(csv_path: Path) -> list[CsvRow]:
    """Return the rows of `csv_path`. The values of each row are a file name and a class.

    Raises:
        InputError: If the file is invalid or has no rows, a row has no class, or several columns
            could be the class.
    """
    table = open_table(csv_path, *_HEADERS)
    class_columns = [column for column in _CLASS_COLUMNS if column in table.header]
    is_class_column_known = table.columns in _STANDARD_HEADERS or "label" in class_columns
    if len(class_columns) > 1 and not is_class_column_known:
        raise InputError(
            f"{csv_path} has several columns that could give the class: "
            f"{', '.join(map(repr, class_columns))}. Rename the correct column to 'label'."
        )
    rows = list(table.rows)
    if not rows:
        raise InputError(f"{csv_path} lists no images. Expected at least one row of data.")
    for line_number, (file_name, label) in rows:
        if label in _MISSING_VALUES:
            raise InputError(
                f"{csv_path}, line {line_number}: expected a class for {file_name}, but got "
                f"'{label}', which marks a missing value. Enter the class or delete the row. If a "
                "class has this name, rename the class."
            )
    return rows


def read_class_splits(csv_path: Path) -> dict[str, str]:
    """Return the split of each class, keyed by label, from the `split` column of `csv_path`.

    Returns:
        An empty dict if there is no such column, or if the column does not divide the classes. The
        column of an ordinary classification dataset divides the images within each class instead.

    Raises:
        InputError: If most classes are in one split each, but some are in several splits.
    """
    table = open_table(csv_path, *_HEADERS)
    if "split" not in table.header:
        return {}
    _, class_column = table.columns
    splits_by_label = defaultdict(set)
    for _, (label, split_name) in read_columns(csv_path, (class_column, "split")):
        if split := parse_split_name(split_name):
            splits_by_label[normalize_nfc(label)].add(split)
    divided_labels = [label for label, splits in splits_by_label.items() if len(splits) > 1]
    used_splits = set().union(*splits_by_label.values())
    if len(used_splits) < 2 or len(divided_labels) > len(splits_by_label) / 2:
        return {}
    if divided_labels:
        raise InputError(
            f"In {csv_path}, these classes are in more than one split: "
            f"{format_examples(divided_labels)}. Put each class in one split, or remove the column "
            "'split' to let SalNet assign the classes to splits."
        )
    return {label: split for label, (split,) in splits_by_label.items()}


class LabelCollector:
    """Converts the rows of a dataset's CSV files to entries. Repeated rows count once.

    Args:
        directory: The dataset's directory, for error messages.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._entry_by_path: dict[str, Entry] = {}
        self._missing_images: list[str] = []

    def add_rows(
        self, csv_path: Path, rows: Iterable[CsvRow], split: str, find_image: ImageFinder
    ) -> None:
        """Add an entry in `split` for each of `rows`, which were read from `csv_path`.

        Raises:
            InputError: If an image is already listed with another class or split.
        """
        for line_number, (file_name, label) in rows:
            image_path = find_image(file_name, label)
            if image_path is None:
                self._missing_images.append(f"{csv_path.name}, line {line_number}: {file_name}")
                continue
            entry = Entry(split, normalize_nfc(label), image_path)
            first_entry = self._entry_by_path.setdefault(image_path, entry)
            if first_entry != entry:
                split_phrase = f" in the {first_entry.split} split" if first_entry.split else ""
                raise InputError(
                    f"{csv_path}, line {line_number}: {file_name} is already listed as class "
                    f"{first_entry.label}{split_phrase}. Remove one of the rows."
                )

    def list_entries(self, location_hint: str) -> list[Entry]:
        """Return the entries of all added rows, sorted by path.

        Args:
            location_hint: A sentence that says where the images are expected, for error messages.

        Raises:
            InputError: If an image is missing, or two class names differ only in spelling.
        """
        if self._missing_images:
            heading = (
                f"Cannot find {len(self._missing_images)} of the images listed in the CSV files in "
                f"{self._directory}. {location_hint} Up to {_MAX_REPORTED_MISSING_IMAGES} missing "
                "images are shown:"
            )
            reported_images = self._missing_images[:_MAX_REPORTED_MISSING_IMAGES]
            raise InputError("\n  ".join([heading, *reported_images]))
        entries = [
            self._entry_by_path[path] for path in sorted(self._entry_by_path, key=normalize_nfc)
        ]
        check_label_spellings(self._directory, sorted({entry.label for entry in entries}))
        return entries
