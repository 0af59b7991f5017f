"""Listing the images of a directory that has one subdirectory for each class."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from salprep.datasets.entries import LAYOUT_HINT, Entry
from salprep.datasets.label_spelling import check_label_spellings
from salprep.errors import InputError
from salprep.io.directories import describe_directory
from salprep.io.file_names import normalize_nfc
from salprep.io.listing import walk_images
from salprep.io.path_summaries import format_examples


def iter_class_entries(
    directory: Path, split: str, path_prefix: str, layout_hint: str = LAYOUT_HINT
) -> Iterator[Entry]:
    """Yield an entry for each image in a directory that has one subdirectory for each class.

    Args:
        directory: The parent of the class directories.
        split: The split of every entry.
        path_prefix: The text to prepend to each image's path relative to `directory`.
        layout_hint: A sentence that describes the expected layout, for error messages.

    Raises:
        InputError: If there are no images, an image is directly in `directory`, two class names
            differ only in spelling, or the classes appear to be one level deeper. The last two
            checks run after the last entry has been yielded.
    """
    # For each class, this holds the relative paths of the directories that directly contain images.
    parents_by_label: dict[str, set[str]] = defaultdict(set)
    previous_parent = None
    label = ""
    for relative_path in walk_images(directory, layout_hint):
        parent = relative_path.rpartition("/")[0]
        if parent != previous_parent:
            if not parent:
                raise InputError(
                    f"{directory / relative_path} is not in a class directory. "
                    f"{describe_directory(directory)} {layout_hint}"
                )
            label = normalize_nfc(parent.partition("/")[0])
            parents_by_label[label].add(normalize_nfc(parent))
            previous_parent = parent
        yield Entry(split, label, path_prefix + relative_path)
    _check_class_level(directory, parents_by_label.values(), layout_hint)
    check_label_spellings(directory, parents_by_label.keys())


def _check_class_level(
    directory: Path, parents_by_class: Iterable[set[str]], layout_hint: str
) -> None:
    """Raise InputError if most class directories have all their images in several subdirectories.

    Such subdirectories can be the real classes, like Omniglot's characters within each alphabet, or
    can be albums of one class. The directory tree does not show which interpretation is right.

    Args:
        directory: The parent of the class directories.
        parents_by_class: For each class, the relative paths of the directories that directly
            contain the class's images.
        layout_hint: A sentence that describes the expected layout.
    """
    parent_lists = [sorted(parents) for parents in parents_by_class]
    nested_parent_lists = [
        parents
        for parents in parent_lists
        if len(parents) > 1 and all("/" in parent for parent in parents)
    ]
    if len(nested_parent_lists) <= len(parent_lists) / 2:
        return
    nested_parents = [parent for parents in nested_parent_lists for parent in parents]
    example_directory = (directory / nested_parents[0]).parent
    raise InputError(
        f"Expected the images of {directory} directly in class directories, but they are at least "
        f"one level deeper, in {format_examples(nested_parents)}. If these deeper directories are "
        f"the classes, use their parent (such as {example_directory}), or move them into "
        f"{directory} under unique names. If they only group the images of a class, move the "
        f"images up into the class directory. {layout_hint}"
    )
