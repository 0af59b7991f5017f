"""The names that users and published datasets give to the train, val and test splits."""

from collections.abc import Callable, Iterable
from pathlib import Path

from salprep.runtime.names import normalize_name

# The split that each name stands for.
STANDARD_SPLIT_NAMES = {"train": "train", "val": "val", "validation": "val", "test": "test"}
ALTERNATIVE_SPLIT_NAMES = {
    **dict.fromkeys(("training", "train_set", "training_set", "meta_train", "base"), "train"),
    **dict.fromkeys(
        ("valid", "dev", "val_set", "valid_set", "validation_set", "meta_val", "meta_valid"), "val"
    ),
    **dict.fromkeys(("testing", "test_set", "testing_set", "meta_test", "novel"), "test"),
}


def parse_split_name(name: str) -> str | None:
    """Return the split ("train", "val" or "test") that `name` stands for, or None."""
    normalized_name = normalize_name(name)
    return STANDARD_SPLIT_NAMES.get(normalized_name) or ALTERNATIVE_SPLIT_NAMES.get(normalized_name)


def is_standard_split_name(name: str) -> bool:
    """Return whether `name` is in STANDARD_SPLIT_NAMES, in any letter case."""
    return name.lower() in STANDARD_SPLIT_NAMES


def select_split_paths(
    paths: Iterable[Path], get_split_name: Callable[[Path], str]
) -> list[tuple[str, Path]]:
    """Return a (split, path) pair for each of `paths` that is named after a split.

    A path with an alternative name is only selected if no path has a standard name for the same
    split. For example, `training/` is ignored if it is next to `train/`.

    Args:
        paths: The candidate files or directories.
        get_split_name: Returns the part of a path's name that may be the name of a split.
    """
    name_by_path = {path: get_split_name(path) for path in paths}
    splits_with_standard_name = {
        parse_split_name(name) for name in name_by_path.values() if is_standard_split_name(name)
    }
    split_paths = []
    for path, name in name_by_path.items():
        split = parse_split_name(name)
        if split and (is_standard_split_name(name) or split not in splits_with_standard_name):
            split_paths.append((split, path))
    return split_paths
