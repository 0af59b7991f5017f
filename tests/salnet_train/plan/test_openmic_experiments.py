"""Experiments on Open MIC, which has four parts and three crops of each photo."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from salnet_train.config.protocol import Subset
from salnet_train.data.reader import StoreReader
from salprep.datasets import list_dataset
from salprep.datasets.demo import generate_demo_image
from salprep.datasets.openmic import EXHIBITIONS_BY_PART
from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.io.transforms import resize_image
from salprep.runtime.device import select_device
from salprep.stages.ingest import ingest_dataset

CROPS_PER_PHOTO = 3


@pytest.fixture(params=["directories", "hd5"])
def openmic_directory(request, data_directory, rng):
    """A dataset with four classes per exhibition: one with 1 photo, and three with 4 photos."""
    directory = data_directory / "openmic"
    directory.mkdir()
    labels = np.repeat([1, 2, 3, 4], CROPS_PER_PHOTO * np.array([1, 4, 4, 4]))
    for part, exhibitions in EXHIBITIONS_BY_PART.items():
        for exhibition in exhibitions:
            crops = [resize_image(generate_demo_image(label, rng)[0], 16, 16) for label in labels]
            if request.param == "hd5":
                file_name = f"crops_{exhibition.replace('rlc', 'rel')}.hd5"
                with h5py.File(directory / file_name, "w") as archive:
                    archive["data"] = crops
                    archive["label"] = labels[:, None]
            else:
                part_directory = directory / part.replace("p", "part")
                for index, (label, crop) in enumerate(zip(labels, crops, strict=True)):
                    write_image(part_directory / f"{exhibition}{label}/{index}.png", crop)
    return directory


def test_transfer_experiment_trains_on_each_part_and_evaluates_on_next(
    openmic_directory, run_experiment
):
    sweep = {"way": 5, "shot": 1, "method": "sosn"}
    rows = run_experiment("openmic", "transfer", sweep, protocol="openmic")
    assert [(row["train_part"], row["part"], row["paper"]) for row in rows] == [
        ("p1", "p2", "78.0"),
        ("p2", "p3", "60.1"),
        ("p3", "p4", "75.5"),
        ("p4", "p1", "57.8"),
    ]
    assert {(row["protocol"], row["val_accuracy"]) for row in rows} == {("openmic", "")}


def test_experiment_with_default_protocol_validates_and_evaluates_on_second_part(
    openmic_directory, run_experiment
):
    (row,) = run_experiment("openmic", "detectors", {"detector": "rbd"})
    assert (row["part"], row["protocol"]) == ("p2", "inductive")
    assert row["val_accuracy"] != ""


@pytest.mark.parametrize(("mixed_crops", "excluded_class_count"), [(False, 3), (True, 0)])
def test_support_and_query_share_a_photo_only_with_mixed_crops(
    openmic_directory, mixed_crops, excluded_class_count
):
    ingest_dataset(openmic_directory, Path("images.h5"), 16)
    with StoreReader(Path("images.h5"), Subset("test", "p1"), select_device()) as reader:
        assert len(reader.classes) == 12
        photo_ids = np.array([int(Path(path).stem) // CROPS_PER_PHOTO for path in reader.paths])
        sampler = reader.create_sampler(5, 1, 2, seed=0, mixed_crops=mixed_crops)
        support_indices, query_indices = sampler.sample_episodes(50)
    assert (photo_ids[support_indices] == photo_ids[query_indices]).any() == mixed_crops
    assert len(sampler.excluded_classes) == excluded_class_count
    assert len(np.unique(query_indices)) > 90  # All three crops of the photos are sampled.


def test_list_dataset_groups_crops_in_threes_only_if_count_is_multiple_of_three(tmp_path):
    for part_number, crop_count in {1: 4, 2: 5, 3: 6, 4: 7}.items():
        for index in range(crop_count):
            write_image(tmp_path / f"part{part_number}/a/{index}.png", np.zeros((4, 4), np.uint8))
    photos = {entry.photo for entry in list_dataset(tmp_path)}
    # Only part 3 has a multiple of three crops. Every other class counts as one photo.
    assert sorted(photos) == ["p1/a/0", "p2/a/0", "p3/a/0", "p3/a/1", "p4/a/0"]


def test_list_dataset_with_missing_exhibition_raises_error_with_its_path(data_directory):
    (data_directory / "openmic").mkdir()
    (data_directory / "openmic/crops_hon.hd5").touch()
    with pytest.raises(InputError, match=r"data/openmic/crops_shn\.hd5"):
        list_dataset(data_directory / "openmic")
