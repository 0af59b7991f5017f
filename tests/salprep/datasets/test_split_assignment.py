"""Tests of how a generated split distributes classes."""

from collections import Counter
from pathlib import Path

import pytest

from salprep.datasets.entries import Entries, Entry
from salprep.datasets.split_assignment import apply_generated_split


def generate_split(class_sizes):
    """Return the entries of classes with `class_sizes` images, each assigned to a split."""
    entries = Entries(
        Entry("", str(class_index), f"{class_index}/{image_index}.jpg")
        for class_index, class_size in enumerate(class_sizes)
        for image_index in range(class_size)
    )
    return apply_generated_split(Path(), entries, split_file=None)


@pytest.mark.parametrize(
    ("class_count", "expected_counts"),
    [
        (6, {"train": 2, "val": 2, "test": 2}),
        (12, {"train": 5, "val": 2, "test": 5}),
        (20, {"train": 12, "val": 3, "test": 5}),
        (100, {"train": 64, "val": 16, "test": 20}),
    ],
)
def test_apply_generated_split_meets_minimum_counts_before_target_percentages(
    class_count, expected_counts
):
    entries = generate_split([1] * class_count)
    assert Counter(split for split, _ in entries.class_keys) == expected_counts


def test_apply_generated_split_with_unequal_classes_assigns_large_classes_first():
    entries = generate_split([1, 2] * 12)
    large_class_counts = Counter(
        split for (split, _), size in entries.class_sizes.items() if size == 2
    )
    assert large_class_counts == {"train": 5, "val": 2, "test": 5}
