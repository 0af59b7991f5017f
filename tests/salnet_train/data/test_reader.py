"""Reading one subset of a store."""

import torch

from salnet_train.config.protocol import Subset
from salnet_train.data.reader import StoreReader


def open_test_subset(store_directory, preload):
    return StoreReader(
        store_directory / "rbd.h5",
        Subset("test"),
        torch.device("cpu"),
        dilated_paths=[store_directory / "r2.h5"],
        preload=preload,
    )


def test_read_batch_returns_same_tensors_with_and_without_preloading(store_directory, rng):
    with (
        open_test_subset(store_directory, preload=True) as preloaded_reader,
        open_test_subset(store_directory, preload=False) as streaming_reader,
    ):
        indices = rng.integers(len(preloaded_reader), size=(3, 4))
        expected = preloaded_reader.read_batch(indices)
        torch.testing.assert_close(streaming_reader.read_batch(indices), expected, rtol=0, atol=0)


def test_store_reader_lists_only_paths_of_its_subset(store_directory):
    with open_test_subset(store_directory, preload=True) as reader:
        assert {path.split("/")[0] for path in reader.paths} == {"test"}
