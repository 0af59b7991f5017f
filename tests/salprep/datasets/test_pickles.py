"""Tests of the `ren_pickles` and `gidaris_pickles` formats."""

import pickle

import numpy as np
import pytest

REN_VALIDATION_FILE = "mini-imagenet-cache-val.pkl"
GIDARIS_VALIDATION_FILE = "miniImageNet_category_split_val.pickle"


def update_pickle(path, overrides):
    content = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps(content | overrides))


def create_id_by_name_table(id_by_label):
    return {"catname2label": id_by_label}


def create_name_by_id_table(id_by_label):
    return {"label2catname": {class_id: label for label, class_id in id_by_label.items()}}


def create_encoded_name_list(id_by_label):
    return {b"label2catname": [label.encode() for label in id_by_label]}


@pytest.mark.parametrize(
    ("validation_name", "protocol"),
    [pytest.param("val", 2, id="Ren"), pytest.param("validation", 4, id="learn2learn")],
)
def test_ingest_with_ren_pickles_stores_mini_imagenet(
    validation_name, protocol, write_sample, assert_ingest_stores_mini_imagenet
):
    write_sample("ren_pickles", validation_name=validation_name, protocol=protocol)
    assert_ingest_stores_mini_imagenet("ren_pickles")


@pytest.mark.parametrize(
    "create_name_table",
    [create_id_by_name_table, create_name_by_id_table, create_encoded_name_list],
)
def test_ingest_with_gidaris_pickles_stores_mini_imagenet(
    create_name_table, write_sample, assert_ingest_stores_mini_imagenet
):
    write_sample("gidaris_pickles", create_name_table=create_name_table)
    assert_ingest_stores_mini_imagenet("gidaris_pickles")


@pytest.mark.parametrize(
    ("format_name", "file_name"),
    [("ren_pickles", REN_VALIDATION_FILE), ("gidaris_pickles", GIDARIS_VALIDATION_FILE)],
)
def test_ingest_with_missing_pickle_raises_input_error(
    format_name, file_name, write_sample, dataset_directory, assert_ingest_fails
):
    write_sample(format_name)
    (dataset_directory / file_name).unlink()
    assert_ingest_fails(f"has no {file_name}")


def test_ingest_with_truncated_pickle_raises_input_error(
    write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("ren_pickles")
    path = dataset_directory / REN_VALIDATION_FILE
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_ingest_fails("is empty or truncated")


@pytest.mark.parametrize(
    ("file_content", "message_pattern"),
    [
        pytest.param(b"\n<!DOCTYPE html>", "is a web page", id="HTML"),
        pytest.param(pickle.dumps({"a": 1}), "has no key 'image_data'", id="other keys"),
        pytest.param(pickle.dumps([1]), "is not a valid miniImageNet pickle", id="list"),
    ],
)
def test_ingest_with_unrelated_file_content_raises_input_error(
    file_content, message_pattern, write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("ren_pickles")
    (dataset_directory / REN_VALIDATION_FILE).write_bytes(file_content)
    assert_ingest_fails(message_pattern)


@pytest.mark.parametrize(
    ("overrides", "message_pattern"),
    [
        ({"class_dict": {"a": [0], "b": [0]}}, "exactly one class to each image"),
        ({"image_data": np.ones((12, 4, 4, 3))}, "expected uint8 images .* but got float64"),
    ],
)
def test_ingest_with_invalid_value_in_ren_pickle_raises_input_error(
    overrides, message_pattern, write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("ren_pickles")
    update_pickle(dataset_directory / REN_VALIDATION_FILE, overrides)
    assert_ingest_fails(message_pattern)


def test_ingest_with_unnamed_label_in_gidaris_pickle_raises_input_error(
    write_sample, dataset_directory, assert_ingest_fails
):
    write_sample("gidaris_pickles")
    update_pickle(dataset_directory / GIDARIS_VALIDATION_FILE, {"labels": [0] * 12})
    assert_ingest_fails("label 0 has no class name")
