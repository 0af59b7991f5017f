"""A round trip through all stages, with seeded random datasets, block sizes and shard counts."""

import numpy as np
import pytest
import torch

from salnet_train.config.protocol import Subset
from salnet_train.data.reader import StoreReader
from salprep.io import store
from salprep.io.images import write_image
from salprep.stages import image_columns, ingest
from salprep.stages.crops import write_crops
from salprep.stages.detection import detect_shard
from salprep.stages.dilation import dilate, dilate_store

SPLITS = ("train", "val", "test")
IMAGE_SIZE = 16
RADIUS = 0.1


def write_random_dataset(rng, image_directory, map_directory):
    """Write two classes for each split. Return each (image, saliency map), keyed by path."""
    arrays_by_path = {}
    for class_index, split in enumerate(SPLITS * 2):
        class_name = "".join(rng.choice(list("aB é猫-'$"), rng.integers(1, 6))) + str(class_index)
        for image_index in range(rng.integers(1, 5)):
            relative_path = f"{split}/{class_name}/{image_index}.png"
            image = rng.integers(256, size=(IMAGE_SIZE, IMAGE_SIZE, 3), dtype=np.uint8)
            saliency_map = rng.integers(256, size=(IMAGE_SIZE, IMAGE_SIZE), dtype=np.uint8)
            write_image(image_directory / relative_path, image)
            write_image(map_directory / relative_path, saliency_map)
            arrays_by_path[relative_path] = (image, saliency_map)
    return arrays_by_path


def run_stages(rng, directory):
    """Convert data/ and maps/ in `directory` to stores. Return the saliency and dilated paths."""
    image_store_path = directory / "images.h5"
    saliency_store_path = directory / "saliency.h5"
    dilated_store_path = directory / "dilated.h5"
    shard_paths = [directory / f"shard{index}.h5" for index in range(rng.integers(1, 6))]
    settings = {"maps": str(directory / "maps")}

    ingest.ingest_dataset(directory / "data", image_store_path, IMAGE_SIZE)
    for index, shard_path in enumerate(shard_paths):
        detect_shard("custom", image_store_path, shard_path, index, len(shard_paths), settings)
    write_crops(image_store_path, rng.permutation(shard_paths), saliency_store_path)
    dilate_store(saliency_store_path, dilated_store_path, RADIUS)
    return saliency_store_path, dilated_store_path


@pytest.mark.parametrize("seed", range(8))
def test_stages_with_any_block_size_and_shard_count_preserve_images_and_maps(
    tmp_path, monkeypatch, seed
):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(store, "BLOCK_BYTES", int(rng.integers(1, 5000)))
    monkeypatch.setattr(store, "INDEX_BLOCK_LENGTH", int(rng.integers(1, 9)))
    monkeypatch.setattr(ingest, "INDEX_BLOCK_LENGTH", int(rng.integers(1, 9)))
    monkeypatch.setattr(image_columns, "ARCHIVE_BATCH_SIZE", int(rng.integers(1, 9)))
    expected_arrays = write_random_dataset(rng, tmp_path / "data", tmp_path / "maps")

    saliency_path, dilated_path = run_stages(rng, tmp_path)

    device = torch.device("cpu")
    for split in SPLITS:
        preload = rng.random() < 0.5
        with StoreReader(saliency_path, Subset(split), device, [dilated_path], preload) as reader:
            indices = rng.permutation(len(reader))
            batch = reader.read_batch(indices)
            for index, foreground, background, masks in zip(indices, *batch, strict=True):
                path = reader.paths[index]
                image, saliency_map = expected_arrays.pop(path)
                assert path.startswith(f"{split}/{reader.classes[reader.labels[index]]}/")
                assert np.array_equal(foreground + background, image)
                assert np.array_equal(masks[..., 0], saliency_map)
                assert np.array_equal(masks[..., 1:], dilate(saliency_map, RADIUS)[..., None])
    assert not expected_arrays
