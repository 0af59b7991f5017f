"""The photos that a classifier is given, as Python objects or as directories."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from salnet_train.review.label_matching import LabelMatcher
from salprep.datasets.class_entries import iter_class_entries
from salprep.errors import InputError
from salprep.io.file_names import is_ignored_file, normalize_nfc
from salprep.io.listing import describe_skipped_files, list_images
from salprep.io.photos import Photo, convert_to_photo_list

type Examples = Mapping[str, Iterable[Photo]] | str | Path
type Photos = Iterable[Photo] | str | Path


def list_examples(support_directory: Path) -> dict[str, list[Path]]:
    """Return the photos in each subdirectory of `support_directory`, by subdirectory name.

    An empty subdirectory gives an empty list, so that `Classifier` reports the empty class.
    A subdirectory such as `Unknown` or `UNKNOWN` gets the label "unknown".
    """
    match_label = LabelMatcher([]).match_directory_name
    examples: dict[str, list[Path]] = defaultdict(list)
    layout_hint = f"Use {support_directory}/<class>/<photo>."
    for entry in iter_class_entries(support_directory, "", "", layout_hint):
        examples[match_label(entry.label)].append(support_directory / entry.path)
    for child in sorted(support_directory.iterdir()):
        if child.is_dir() and not is_ignored_file(child.name):
            examples.setdefault(match_label(normalize_nfc(child.name)), [])
    return dict(examples)


def list_photos(path: Path) -> list[Path]:
    """Return the images in the directory `path` and log its other files, or `[path]` for a file."""
    if path.is_file():
        return [path]
    log_skipped_files(path)
    return [path / name for name in list_images(path)]


def log_skipped_files(directory: Path) -> None:
    """Print a summary of the files under `directory` that are not images, to stderr."""
    for line in describe_skipped_files(directory):
        print(line, file=sys.stderr)


def filter_readable_examples(
    examples: Mapping[str, list[Path]], errors: Mapping[Path, str]
) -> dict[str, list[Path]]:
    """Return `examples` without the unreadable photos, which are the keys of `errors`."""
    return {
        label: [path for path in paths if path not in errors] for label, paths in examples.items()
    }


def collect_examples(examples: Examples) -> dict[str, list[Photo]]:
    """Return the list of example photos of each class, by label.

    Args:
        examples: A directory laid out as <class>/<photo>, or a mapping from labels to photos.

    Raises:
        InputError: If `examples` has another type, or has an empty class.
    """
    if isinstance(examples, str | Path):
        examples = list_examples(Path(examples))
    if not hasattr(examples, "items"):
        raise InputError(
            "Expected `examples` to be a directory or a mapping from labels to photos, but got "
            f"the type {type(examples).__name__}."
        )
    photos_by_label = {label: convert_to_photo_list(photos) for label, photos in examples.items()}
    if empty_labels := [label for label, photos in photos_by_label.items() if not photos]:
        raise InputError(
            f"These classes have no examples: {', '.join(map(str, empty_labels))}. "
            "Add at least one photo to each class."
        )
    return photos_by_label


def collect_photos(photos: Photos) -> list[Photo]:
    """Return `photos` as a list. If `photos` is a directory, return the images in it."""
    if isinstance(photos, str | Path) and Path(photos).is_dir():
        return [Path(photos, name) for name in list_images(Path(photos))]
    if isinstance(photos, str | Path) and not Path(photos).exists():
        raise InputError(f"Expected a directory of photos, but {photos} does not exist.")
    return convert_to_photo_list(photos)  # type: ignore[arg-type]


def check_class_count(class_count: int) -> None:
    """Raise InputError if `class_count` is too small for a classifier."""
    if class_count < 2:
        raise InputError(f"Expected examples of at least two classes, but got {class_count}.")
