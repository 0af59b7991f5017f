"""Running a detector on a shard of a store."""

import pytest

from salprep.io import store
from salprep.stages import detection


def test_detect_shard_after_interruption_computes_only_missing_maps(
    store_directory, tmp_path, monkeypatch
):
    image_store_path = store_directory / "images.h5"
    shard_path = tmp_path / "shard.h5"
    monkeypatch.setattr(store, "BLOCK_BYTES", 10 * 32 * 32 * 3)  # 10 images in a block.
    detect_with_rbd = detection.load_detector("rbd")
    batch_sizes = []

    def detect_and_interrupt_sixth_batch(images):
        batch_sizes.append(len(images))
        if len(batch_sizes) == 6:
            raise KeyboardInterrupt
        return detect_with_rbd(images)

    monkeypatch.setattr(detection, "load_detector", lambda *_: detect_and_interrupt_sixth_batch)
    with pytest.raises(KeyboardInterrupt):
        detection.detect_shard("rbd", image_store_path, shard_path, shard_index=1, shard_count=2)
    (checkpoint_path,) = tmp_path.iterdir()
    # Truncating the fifth block leaves four complete blocks, or 40 of the shard's 120 maps.
    checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:-100])

    detection.detect_shard("rbd", image_store_path, shard_path, shard_index=1, shard_count=2)

    assert sum(batch_sizes[6:]) == 120 - 40
    assert shard_path.read_bytes() == (store_directory / "shard1.h5").read_bytes()
    assert list(tmp_path.iterdir()) == [shard_path]
