"""`StoreDataset` in the workers of a `DataLoader`."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from salnet import StoreDataset
from salprep.io.store import open_store


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_store_dataset_in_worker_process_returns_stored_samples(store_directory, start_method):
    with (
        open_store(store_directory / "rbd.h5") as saliency_store,
        open_store(store_directory / "images.h5") as image_store,
    ):
        is_validation_row = saliency_store["splits"].asstr()[:] == "val"
        expected_images = image_store["images"][is_validation_row]
        expected_masks = saliency_store["masks"][is_validation_row]
    dataset = StoreDataset(store_directory / "rbd.h5", "val")
    last_sample = dataset[-1]  # This opens an HDF5 handle, which the worker must not reuse.

    batches = list(DataLoader(dataset, 8, num_workers=1, multiprocessing_context=start_method))

    images = torch.cat([batch.image for batch in batches])
    masks = torch.cat([batch.mask for batch in batches])
    class_names = [dataset.classes[label] for batch in batches for label in batch.label]
    np.testing.assert_array_equal(images.movedim(1, 3), expected_images)
    np.testing.assert_array_equal(masks[:, 0], expected_masks)
    assert class_names == [path.split("/")[1] for path in dataset.paths]
    assert torch.equal(last_sample.image, images[-1])
