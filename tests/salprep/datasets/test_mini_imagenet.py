"""Tests of miniImageNet's class list."""

from collections import Counter

from salprep.datasets.mini_imagenet import SPLIT_BY_LABEL


def test_split_by_label_has_64_train_16_val_and_20_test_classes():
    assert Counter(SPLIT_BY_LABEL.values()) == {"train": 64, "val": 16, "test": 20}
