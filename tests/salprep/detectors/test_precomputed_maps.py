"""A custom detector that is a directory of precomputed maps."""

import shutil

import h5py
import numpy as np
import pytest

from salprep.detectors import get_detector_metadata
from salprep.detectors.precomputed_maps import find_maps, read_maps
from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.stages.detection import detect_shard


@pytest.fixture
def map_directory(store_directory, tmp_path):
    """A directory with a map for each image of the store. Every pixel equals the image's index."""
    with h5py.File(store_directory / "images.h5") as store:
        image_paths = store["paths"].asstr()[:]
    for index, image_path in enumerate(image_paths):
        map_path = (tmp_path / "maps" / image_path).with_suffix(".bmp")
        write_image(map_path, np.full((9, 70), index, np.uint8))
    return tmp_path / "maps"


@pytest.fixture
def flat_map_directory(tmp_path):
    """A directory with the empty files a.jpg and b.jpg."""
    (tmp_path / "a.jpg").touch()
    (tmp_path / "b.jpg").touch()
    return tmp_path


def test_detect_shard_with_maps_stores_each_map_at_its_image_index(
    store_directory, map_directory, tmp_path
):
    shard_path, settings = tmp_path / "shard.h5", {"maps": str(map_directory)}
    shard_index, shard_count = 1, 2  # The second half of the 240 images.
    detect_shard(
        "custom", store_directory / "images.h5", shard_path, shard_index, shard_count, settings
    )
    with h5py.File(shard_path) as shard:
        assert (shard["masks"][:] == np.arange(120, 240)[:, None, None]).all()


def test_get_detector_metadata_changes_when_maps_are_removed(map_directory):
    settings = {"maps": str(map_directory)}
    original_metadata = get_detector_metadata("custom", settings)
    shutil.rmtree(map_directory / "train/plain_red")
    assert get_detector_metadata("custom", settings) != original_metadata


def test_read_maps_with_labels_0_and_1_returns_255_on_object(tmp_path):
    labels = np.eye(32, dtype=np.uint8)
    write_image(tmp_path / "map.bmp", labels)
    (batch,) = read_maps([tmp_path / "map.bmp"], range(1), 32)
    np.testing.assert_array_equal(batch, [255 * labels])


def test_read_maps_with_only_empty_maps_raises_input_error(tmp_path):
    write_image(tmp_path / "map.bmp", np.zeros((32, 32), np.uint8))
    with pytest.raises(InputError, match=r"map\.bmp onwards are 0 everywhere"):
        list(read_maps([tmp_path / "map.bmp"], range(1), 32))


def test_find_maps_in_flat_directory_matches_unique_file_names(flat_map_directory):
    map_paths = find_maps(flat_map_directory, ["train/x/b.png", "test/y/a.JPEG"])
    assert map_paths == [flat_map_directory / "b.jpg", flat_map_directory / "a.jpg"]


def test_find_maps_in_flat_directory_lists_ambiguous_and_unmatched_images(flat_map_directory):
    image_paths = ["train/x/b.png", "test/y/a.JPEG", "val/z/b.png", "val/z/c.png"]
    message = r"3 of 4 images:\s+train/x/b.png\s+val/z/b.png\s+val/z/c.png"
    with pytest.raises(InputError, match=message):
        find_maps(flat_map_directory, image_paths)


def test_find_maps_with_many_misnamed_maps_reports_both_patterns(tmp_path):
    for index in range(50):
        (tmp_path / f"{index}_sal.png").touch()
    message = r"(?s)50 files that match 'x/\*\.jpg'.*50 files that match '[^']*/\*_sal\.png'"
    with pytest.raises(InputError, match=message):
        find_maps(tmp_path, [f"x/{index}.jpg" for index in range(50)])


def test_find_maps_with_images_differing_only_in_suffix_raises_input_error(flat_map_directory):
    with pytest.raises(InputError, match=r"(?s)differ only in.*x/a\.png.*x/a\.jpg"):
        find_maps(flat_map_directory, ["train/x/a.png", "train/x/a.jpg"])
