"""Tests of the `split_folders` format."""

import shutil

import pytest

from salprep.datasets import list_dataset
from salprep.io.images import write_image
from salprep.io.store import open_store
from salprep.stages.ingest import ingest_dataset

TRAIN_LABEL = "n01532829"


@pytest.fixture(autouse=True)
def images_by_label(write_sample):
    return write_sample("split_folders")


def test_ingest_with_split_directories_stores_mini_imagenet(assert_ingest_stores_mini_imagenet):
    assert_ingest_stores_mini_imagenet("split_folders")


def test_ingest_with_trainval_and_saliency_directories_ignores_them(
    dataset_directory, images_by_label, assert_ingest_stores_mini_imagenet
):
    for label, images in images_by_label.items():
        write_image(dataset_directory / f"trainval/{label}/{label}_0.png", images[1])
        write_image(dataset_directory / f"saliency_maps/{label}_0.jpg", images[1])
    assert_ingest_stores_mini_imagenet("split_folders")


@pytest.mark.parametrize(
    "relative_path",
    [
        f"train/{TRAIN_LABEL}/.DS_Store",
        f"train/{TRAIN_LABEL}/._000.png",
        f"train/{TRAIN_LABEL}/Thumbs.db",
        f"train/{TRAIN_LABEL}/.ipynb_checkpoints/a.png",
        f"train/{TRAIN_LABEL}/__MACOSX/a.png",
        "trainval/x/a.png",
        "notes.txt",
    ],
)
def test_list_dataset_with_unrelated_file_ignores_it(dataset_directory, relative_path):
    expected_entries = list(list_dataset(dataset_directory))
    path = dataset_directory / relative_path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("not an image")
    assert list(list_dataset(dataset_directory)) == expected_entries


def test_ingest_with_capitals_accents_and_commas_in_names_stores_every_image(
    dataset_directory, store_path
):
    class_directory = dataset_directory / "train" / TRAIN_LABEL
    (class_directory / f"{TRAIN_LABEL}_0.png").rename(class_directory / "a b.PNG")
    class_directory.rename(dataset_directory / "train/cafe\u0301, red")
    (dataset_directory / "val").rename(dataset_directory / "Validation")
    ingest_dataset(dataset_directory, store_path, size=16)
    with open_store(store_path) as store:
        assert "caf\u00e9, red" in store["classes"].asstr()[:]
        assert len(store["images"]) == 36


def test_ingest_with_class_in_two_splits_raises_input_error(dataset_directory, assert_ingest_fails):
    shutil.copytree(
        dataset_directory / "train" / TRAIN_LABEL, dataset_directory / "test" / TRAIN_LABEL
    )
    assert_ingest_fails(f"more than one split: {TRAIN_LABEL}")


def test_ingest_with_missing_split_directory_raises_input_error(
    dataset_directory, assert_ingest_fails
):
    shutil.rmtree(dataset_directory / "val")
    assert_ingest_fails("has no val directory")


def test_ingest_with_image_outside_class_directory_raises_input_error(
    dataset_directory, assert_ingest_fails
):
    (dataset_directory / "train/unlabeled.jpg").touch()
    assert_ingest_fails(r"unlabeled\.jpg is not in a class directory")


@pytest.mark.parametrize(
    "directory_names",
    [
        ("train", "valid", "test"),
        ("Training", "Validation", "Testing"),
        ("train", "dev", "test"),
        ("meta-train", "meta-val", "meta-test"),
        ("base", "val", "novel"),
        ("training_set", "validation set", "test_set"),
    ],
    ids="/".join,
)
def test_ingest_with_alternative_split_names_stores_mini_imagenet(
    directory_names, dataset_directory, assert_ingest_stores_mini_imagenet
):
    for split, name in zip(("train", "val", "test"), directory_names, strict=True):
        (dataset_directory / split).rename(dataset_directory / name)
    assert_ingest_stores_mini_imagenet("split_folders")


def test_list_dataset_with_standard_and_alternative_name_ignores_alternative(
    dataset_directory, create_files
):
    expected_entries = list(list_dataset(dataset_directory))
    create_files("valid/other/a.jpg", "training/another/a.jpg")
    assert list(list_dataset(dataset_directory)) == expected_entries


def test_ingest_with_two_spellings_of_class_in_different_splits_raises_input_error(
    create_files, assert_ingest_fails
):
    create_files("train/Robin/a.jpg", "test/robin/a.jpg")
    assert_ingest_fails("'Robin' and 'robin'")
