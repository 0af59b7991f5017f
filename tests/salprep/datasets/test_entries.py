"""Tests of the columnar list of entries."""

import tracemalloc
from pathlib import Path

import pytest

from salprep.datasets.entries import Entries, Entry, sort_entries


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(Entry("train", "cat", "train/cat/a.png"), id="class directory"),
        pytest.param(Entry("train", "cat", "images/a.png"), id="label not in path"),
        pytest.param(Entry("train", "cat", "cat/cat/a.png"), id="label twice in path"),
        pytest.param(Entry("train", "cat", "cat/"), id="empty file name"),
        pytest.param(Entry("val", "猫", "猫/é.png"), id="not ASCII"),
        pytest.param(Entry("val", "th\udce9", "th\udce9/caf\udce9.png"), id="not UTF-8"),
        pytest.param(Entry("p1/val", "shn/1", "shn/7.png", "shn/1/2", "a.hd5", 7), id="archive"),
    ],
)
def test_entries_iteration_returns_stored_values(entry):
    assert list(Entries([entry])) == [entry]


def test_entries_without_input_is_empty():
    entries = Entries([])
    assert len(entries) == 0
    assert list(entries) == []


def test_entries_with_interleaved_classes_groups_them_in_order_of_first_appearance():
    interleaved = [Entry("train", "ba"[index % 2], f"{index}.png") for index in range(10_001)]
    entries = Entries(interleaved)
    assert list(entries) == interleaved[0::2] + interleaved[1::2]
    assert entries.class_sizes == {("train", "b"): 5001, ("train", "a"): 5000}


def test_entries_with_many_images_stores_under_32_bytes_per_entry():
    entry_count = 20_000
    labels = (f"n{index % 10:08}" for index in range(entry_count))
    tracemalloc.start()
    entries = Entries(
        Entry("train", label, f"train/{label}/{index:06}.jpg") for index, label in enumerate(labels)
    )
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes / len(entries) < 32


def test_sort_entries_orders_by_split_and_then_by_label():
    class_keys = [("test", "a"), ("train", "d"), ("val", "b"), ("train", "c")]
    entries = sort_entries(Path(), (Entry(split, label, "x.png") for split, label in class_keys))
    assert [entry.label for entry in entries] == ["c", "d", "b", "a"]
