"""The composite stage, which pastes objects onto other images' backgrounds."""

import numpy as np
import pytest

from salprep.errors import InputError
from salprep.io.store import open_store
from salprep.stages.composites import create_composite, sample_donor_indices, write_composites
from salprep.stages.detection import detect_shard

RED, GREEN, BLUE, GRAY = (200, 0, 0), (0, 200, 0), (0, 0, 200), (90, 90, 90)


def create_scene(object_color, background_color, object_slice):
    """Return a 32×32 image with a square object, and the object's mask."""
    image = np.full((32, 32, 3), background_color, np.uint8)
    mask = np.zeros((32, 32), np.uint8)
    image[object_slice, object_slice] = object_color
    mask[object_slice, object_slice] = 255
    return image, mask


def test_create_composite_has_only_own_object_and_donor_background():
    composite = create_composite(
        *create_scene(RED, GRAY, slice(2, 10)), *create_scene(BLUE, GREEN, slice(16, 26))
    )
    expected, _ = create_scene(RED, GREEN, slice(2, 10))
    assert np.abs(composite.astype(int) - expected).max() <= 8


def test_create_composite_with_donor_that_is_all_object_omits_that_object():
    composite = create_composite(
        *create_scene(RED, GRAY, slice(2, 10)), *create_scene(BLUE, GREEN, slice(0, 32))
    )
    assert composite[..., 2].max() == 0


def test_sample_donor_indices_selects_other_class_of_same_split():
    labels = np.repeat(np.arange(5), 20)
    splits = np.where(labels < 2, "val", "test")
    donor_indices = sample_donor_indices(labels, splits, seed=0)
    assert (labels[donor_indices] != labels).all()
    assert (splits[donor_indices] == splits).all()


def test_sample_donor_indices_with_one_class_in_split_raises_input_error():
    with pytest.raises(InputError, match="but val has one"):
        sample_donor_indices(np.array([0, 1, 2]), np.array(["val", "test", "test"]), seed=0)


def test_write_composites_keeps_objects_and_index_of_evaluation_splits(
    store_directory, composite_directory
):
    with (
        open_store(store_directory / "rbd.h5") as source,
        open_store(composite_directory / "images.h5", "images") as store,
    ):
        is_evaluated = source["splits"].asstr()[:] != "train"
        for name in "paths", "labels", "splits", "photos":
            assert np.array_equal(store[name][:], source[name][:][is_evaluated]), name
        originals = (source["foregrounds"][:] + source["backgrounds"][:])[is_evaluated]
        masks = source["masks"][:][is_evaluated]
        is_unchanged = (store["images"][:] == originals).all(3)
    assert is_unchanged[masks == 255].all()
    assert is_unchanged[masks == 0].mean() < 0.05


@pytest.mark.parametrize(("seed", "is_same"), [(0, True), (1, False)])
def test_write_composites_pixels_depend_only_on_seed(
    store_directory, composite_directory, tmp_path, seed, is_same
):
    write_composites(store_directory / "rbd.h5", tmp_path / "new.h5", seed)
    with (
        open_store(tmp_path / "new.h5") as store,
        open_store(composite_directory / "images.h5") as reference,
    ):
        assert np.array_equal(store["images"], reference["images"]) == is_same
        assert (store.attrs["fingerprint"] == reference.attrs["fingerprint"]) == is_same


def test_detect_shard_of_composites_with_precomputed_maps_raises_input_error(
    composite_directory, demo_directory, tmp_path
):
    with pytest.raises(InputError, match="contains composites"):
        detect_shard(
            "mine",
            composite_directory / "images.h5",
            tmp_path / "shard.h5",
            settings={"maps": str(demo_directory)},
        )
