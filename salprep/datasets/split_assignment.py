"""Generation of a train/val/test split for a dataset that has none."""

from collections import Counter
from pathlib import Path

from salprep.datasets.entries import LAYOUT_HINT, SPLITS, Entries, sort_entries
from salprep.datasets.split_file import read_split
from salprep.errors import InputError
from salprep.io.directories import describe_directory
from salprep.io.hashing import hash_json

# The percentage of the classes in each split, as in miniImageNet.
_TARGET_PERCENTAGES = {"train": 64, "val": 16, "test": 20}
# The default episodes are 5-way, and validation needs only two classes. The order breaks ties.
_MIN_CLASS_COUNTS = {"train": 5, "test": 5, "val": 2}
_MIN_USABLE_CLASS_SIZE = 20  # The default evaluation takes 5 shots and 15 queries from a class.


def _count_images_by_label(entries: Entries) -> Counter[str]:
    """Return the number of `entries` with each label.

    Whitespace around a label is removed, because `read_split` removes it from saved labels too.
    """
    image_counts: Counter[str] = Counter()
    for (_, label), image_count in entries.class_sizes.items():
        image_counts[label.strip()] += image_count
    return image_counts


def apply_generated_split(directory: Path, entries: Entries, split_file: Path | None) -> Entries:
    """Assign a split to every entry, and sort the entries into the row order of a store.

    Args:
        directory: The dataset's directory, for error messages.
        entries: The dataset's images. An entry whose `split` is not "" keeps that split.
        split_file: A CSV file of classes whose split must not change. It need not exist.

    Raises:
        InputError: If there are fewer classes than splits, or `split_file` is invalid or
            contradicts `entries`.
    """
    image_counts = _count_images_by_label(entries)
    if len(image_counts) < len(SPLITS):
        raise InputError(
            f"Expected at least {len(SPLITS)} classes for a train/val/test split, but {directory} "
            f"has {len(image_counts)}: {', '.join(image_counts)}. {describe_directory(directory)} "
            f"{LAYOUT_HINT} To label photos from a few examples, use `salnet predict`."
        )
    fixed_splits = read_split(split_file, image_counts)
    for split, label in entries.class_keys:
        if split and fixed_splits.setdefault(label, split) != split:
            raise InputError(
                f"The labels file in {directory} assigns the class '{label}' to {split}, but "
                f"{split_file} assigns it to {fixed_splits[label]}. Correct one of the files, or "
                f"delete {split_file} to use the splits of the labels file."
            )
    split_by_label = _assign_splits(image_counts, fixed_splits)
    assigned_entries = (
        entry._replace(split=split_by_label[entry.label.strip()]) for entry in entries
    )
    return sort_entries(directory, assigned_entries)


def _assign_splits(image_counts: Counter[str], fixed_splits: dict[str, str]) -> dict[str, str]:
    """Return the split of each class, keyed by label.

    Args:
        image_counts: The number of images in each class of the dataset, keyed by label.
        fixed_splits: The splits that must not change, keyed by label.
    """

    def get_sort_key(label: str) -> tuple[int, str]:
        """Return a key that sorts classes by descending size, capped at _MIN_USABLE_CLASS_SIZE.

        Large classes are assigned first, so that every split gets classes that can fill an episode.
        The hash of `label` shuffles classes of equal priority reproducibly.
        """
        priority = min(image_counts[label], _MIN_USABLE_CLASS_SIZE)
        return -priority, hash_json(label)

    split_by_label = {label: fixed_splits[label] for label in image_counts if label in fixed_splits}
    class_counts = Counter(split_by_label.values())
    new_labels = image_counts.keys() - fixed_splits.keys()
    for label in sorted(new_labels, key=get_sort_key):
        split = _select_next_split(class_counts)
        split_by_label[label] = split
        class_counts[split] += 1
    return split_by_label


def _select_next_split(class_counts: Counter[str]) -> str:
    """Return the split for the next class, given the number of classes that each split has.

    The splits are first filled evenly up to _MIN_CLASS_COUNTS, and then in proportion to
    _TARGET_PERCENTAGES.
    """
    splits_below_minimum = [
        split for split, min_count in _MIN_CLASS_COUNTS.items() if class_counts[split] < min_count
    ]
    if splits_below_minimum:
        return min(splits_below_minimum, key=lambda split: class_counts[split])
    # Select the split with the lowest ratio of class count to target percentage. Adding 0.5 rounds
    # a fractional target count to the nearest integer instead of up.
    return min(SPLITS, key=lambda split: (class_counts[split] + 0.5) / _TARGET_PERCENTAGES[split])
