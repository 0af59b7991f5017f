"""The paths of a dataset's stores."""

from pathlib import Path

import pytest

from salnet_train.plan import Plan
from salnet_train.plan.stores import Stores
from salprep.datasets.entries import Entries, Entry


def test_shard_paths_has_one_shard_per_ten_thousand_images(data_directory):
    dataset = Plan({}, Path()).get_dataset("mini")
    dataset.entries = Entries(Entry("train", "a", str(index)) for index in range(60_001))
    shard_paths = Stores(dataset, "rbd", dataset.config.size).shard_paths
    assert shard_paths == [f"results/mini/shards/rbd_{index}of7.h5" for index in range(7)]


@pytest.mark.parametrize(
    ("image_count", "core_count", "expected"),
    [(500, 8, 1), (3000, 2, 2), (3000, 8, 3), (30_000, 2, 1), (30_000, 16, 5)],
)
def test_count_threads_per_shard_divides_cores_among_shards(
    data_directory, image_count, core_count, expected
):
    dataset = Plan({}, Path()).get_dataset("mini")
    dataset.entries = Entries(Entry("train", "a", str(index)) for index in range(image_count))
    stores = Stores(dataset, "rbd", dataset.config.size)
    assert stores.count_threads_per_shard(core_count) == expected
