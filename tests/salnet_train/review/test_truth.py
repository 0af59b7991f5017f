"""Matching true labels to predicted photos."""

import shutil
from pathlib import Path

import pytest

from salnet_train.review.truth import read_truth
from salprep.errors import InputError

CLASS_NAMES = ["robin", "007"]


@pytest.fixture
def photo_paths(create_photo):
    return [create_photo(f"photos/{name}.png") for name in "abc"]


def copy_to_truth_directory(photo_path, label):
    Path("truth", label).mkdir(parents=True)
    shutil.copy(photo_path, Path("truth", label, "renamed.png"))


def test_read_truth_with_csv_matches_listed_photos(photo_paths):
    Path("truth.csv").write_text("path,label\nphotos/a.png,Robin\nb.png,7\nmissing.png,robin\n")
    true_labels = read_truth(Path("truth.csv"), photo_paths, CLASS_NAMES, Path("photos"))
    assert true_labels == {photo_paths[0]: "robin", photo_paths[1]: "007"}


def test_read_truth_with_query_directory_as_truth_returns_directory_names(create_photo):
    paths = [create_photo("test/Robin/a.png"), create_photo("test/tiger/a.png")]
    true_labels = read_truth(Path("test").absolute(), paths, CLASS_NAMES, Path("test"))
    assert true_labels == {paths[0]: "robin", paths[1]: "tiger"}


def test_read_truth_with_copies_matches_content_instead_of_name(photo_paths, create_photo):
    copy_to_truth_directory(photo_paths[0], "robin")
    create_photo("truth/007/b.png")
    true_labels = read_truth(Path("truth"), photo_paths, CLASS_NAMES, Path("photos"))
    assert true_labels == {photo_paths[0]: "robin"}


def test_read_truth_with_copies_in_two_classes_raises_input_error(photo_paths):
    for label in CLASS_NAMES:
        copy_to_truth_directory(photo_paths[0], label)
    with pytest.raises(InputError, match=r"one true label for photos/a\.png"):
        read_truth(Path("truth"), photo_paths, CLASS_NAMES, Path("photos"))


def test_read_truth_without_matching_photo_raises_input_error(photo_paths):
    Path("truth.csv").write_text("path,label\nmissing.png,robin\n")
    with pytest.raises(InputError, match="labels none of the photos"):
        read_truth(Path("truth.csv"), photo_paths, CLASS_NAMES, Path("photos"))


def test_read_truth_with_missing_path_raises_input_error(photo_paths):
    with pytest.raises(InputError, match=r"--truth .* missing does not exist"):
        read_truth(Path("missing"), photo_paths, CLASS_NAMES, Path("photos"))
