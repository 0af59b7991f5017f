"""Cropping of photos around their salient objects during ingest."""

import numpy as np
import pytest

from salprep.errors import InputError
from salprep.io.images import read_image
from salprep.io.store import open_store, read_store_settings
from salprep.io.transforms import resize_to_square
from salprep.stages.detection import detect_shard
from salprep.stages.framing import find_object_box


def detect_top_left_quarter(image):
    saliency_map = np.zeros(image.shape[:2], np.uint8)
    saliency_map[: len(image) // 2, : len(image) // 2] = 255
    return saliency_map


@pytest.mark.parametrize(
    ("object_box", "expected_box"),
    [
        pytest.param(np.s_[30:70, 50:150], np.s_[26:74, 40:160], id="margin"),
        pytest.param(np.s_[0:40, 100:200], np.s_[0:48, 80:200], id="corner"),
        pytest.param(np.s_[49:52, 99:101], np.s_[38:63, 75:125], id="minimum size"),
        pytest.param(np.s_[0:100, 0:200], np.s_[0:100, 0:200], id="full map"),
        pytest.param(np.s_[0:0, 0:0], np.s_[0:100, 0:200], id="empty map"),
    ],
)
def test_find_object_box_returns_object_with_margin_inside_photo(object_box, expected_box):
    saliency_map = np.zeros((100, 200), np.uint8)
    saliency_map[object_box] = 100
    assert find_object_box(saliency_map) == expected_box


def test_find_object_box_ignores_stray_pixels():
    saliency_map = np.zeros((100, 200), np.uint8)
    saliency_map[30:70, 50:150] = 255
    expected_box = find_object_box(saliency_map)
    saliency_map[0, 0] = saliency_map[-1, -1] = 255
    assert find_object_box(saliency_map) == expected_box


def test_find_object_box_with_single_pixel_map_returns_that_pixel():
    assert find_object_box(np.zeros((1, 1), np.uint8)) == np.s_[0:1, 0:1]


def test_ingest_with_object_detector_crops_photo_before_resizing(
    run_salprep, demo_directory, tmp_path
):
    settings = f"--settings={{function: '{__name__}:detect_top_left_quarter'}}"
    store_path = tmp_path / "images.h5"
    run_salprep("ingest", demo_directory, store_path, "--size=16", "--object-detector=x", settings)
    with open_store(store_path) as store:
        photo = read_image(demo_directory / store["paths"].asstr()[0])
        assert np.array_equal(store["images"][0], resize_to_square(photo[:38, :38], 16))
        assert np.array_equal(store["uncropped_images"][0], resize_to_square(photo, 16))
        assert read_store_settings(store)["framing"] == "object"


def test_shard_of_cropped_photos_with_precomputed_maps_raises_input_error(
    run_salprep, demo_directory, tmp_path
):
    settings = f"--settings={{function: '{__name__}:detect_top_left_quarter'}}"
    store_path = tmp_path / "images.h5"
    run_salprep("ingest", demo_directory, store_path, "--size=16", "--object-detector=x", settings)
    with pytest.raises(InputError, match="cropped photos"):
        detect_shard("x", store_path, tmp_path / "a.h5", settings={"maps": str(demo_directory)})


def test_ingest_with_settings_but_no_detector_raises_input_error(
    run_salprep, demo_directory, tmp_path
):
    with pytest.raises(InputError, match="requires --object-detector"):
        run_salprep("ingest", demo_directory, tmp_path / "a.h5", "--settings={superpixels: 99}")
