"""Tests of how `list_dataset` finds a dataset, and of its errors if there is none."""

import pytest

from salprep.datasets import list_dataset
from salprep.errors import InputError


def test_list_dataset_with_index_file_and_masks_lists_only_images(dataset_directory, create_files):
    image_paths = {f"images/{label}/0.jpg" for label in "abc"}
    create_files("images.txt", "masks/a/0.png", *image_paths)
    assert {entry.path for entry in list_dataset(dataset_directory)} == image_paths


@pytest.mark.parametrize(
    ("relative_paths", "message_pattern"),
    [
        pytest.param([], "no other visible files. Check the path.*'<class>/<image>'", id="empty"),
        pytest.param(["cub.tgz"], r"only 1 '\.tgz' file \('cub\.tgz'\).*unpack", id="archive"),
        pytest.param(["a/0.CR2", "b/0.CR2"], r"only 2 '\.cr2' files.*export", id="camera raw"),
        pytest.param(["a/0.mp4"], "save their frames", id="videos"),
        pytest.param(["x.npy", "y.npy"], "save each image as a separate file", id="arrays"),
        pytest.param(["a/0.svg"], r"1 '\.svg' file.*needs one of these suffixes", id="other type"),
        pytest.param(["0.jpg", "1.jpg"], r"contains 2 '\.jpg' files.*labels\.csv", id="flat"),
        pytest.param(
            ["images/0.jpg", "labels.json"],
            r"has 1: images.*1 subdirectory \('images'\) and 1 '\.json' file.*labels\.csv",
            id="labels in JSON",
        ),
        pytest.param(["a/0.jpg", "b/0.jpg"], "has 2: a, b.*salnet predict", id="two classes"),
        pytest.param(
            ["train/a/0.jpg", "val/b/0.jpg"],
            r"no test directory.*2 subdirectories \('train', 'val'\).*move some of the classes",
            id="two splits",
        ),
        pytest.param(
            ["Train/a/0.jpg", "Test/a/1.jpg"],
            "more than one split: a.*use only the training images",
            id="split by image",
        ),
        pytest.param(
            ["train/0.jpg", "val/0.jpg", "test/0.jpg"],
            r"not in a class directory.*labels\.csv",
            id="splits without classes",
        ),
    ],
)
def test_list_dataset_with_unrecognized_layout_reports_contents_and_next_step(
    relative_paths, message_pattern, dataset_directory, create_files
):
    create_files(*relative_paths)
    with pytest.raises(InputError, match=message_pattern):
        list_dataset(dataset_directory)


def test_list_dataset_with_archive_instead_of_directory_suggests_unpacking(
    dataset_directory, create_files
):
    create_files("birds.zip")
    with pytest.raises(InputError, match=r"birds\.zip is not a directory.*unpack"):
        list_dataset(dataset_directory / "birds.zip")
