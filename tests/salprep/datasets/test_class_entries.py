"""Tests of the listing of class directories, which datasets and `salnet predict` share."""

import pytest

from salprep.datasets.class_entries import iter_class_entries
from salprep.errors import InputError


def list_labels(directory):
    """Return the label of each image in `directory`."""
    return [entry.label for entry in iter_class_entries(directory, split="", path_prefix="")]


@pytest.mark.parametrize(
    "names",
    [
        ("Robin", "robin"),
        ("robin ", "robin"),
        ("robin", "robin\u200b"),
        ("blue tit", "blue_tit"),
        ("Blue-Tit", "blue tit"),
        ("robin.", "robin"),
        ("1.0", "1"),
        ("1", "\N{FULLWIDTH DIGIT ONE}"),
        ("robin - Copy", "robin"),
        ("robin copy 2", "robin"),
        ("robin (Case Conflict)", "robin"),
    ],
    ids=" and ".join,
)
def test_iter_class_entries_with_two_spellings_of_one_class_reports_both(
    names, dataset_directory, create_files
):
    create_files(*(f"{name}/0.jpg" for name in (*names, "wren")))
    with pytest.raises(InputError, match="differ only in letter case") as error_info:
        list_labels(dataset_directory)
    assert str(error_info.value).endswith(f"\n  {names[0]!r} and {names[1]!r}")


def test_iter_class_entries_with_similar_but_distinct_names_lists_each_class(
    dataset_directory, create_files
):
    names = ["-1", "1", "1_11", "11_1", "A", "A-", "copy", "part (1)", "part (2)"]
    create_files(*(f"{name}/0.jpg" for name in names))
    assert sorted(list_labels(dataset_directory)) == sorted(names)


def test_iter_class_entries_with_two_unicode_forms_of_name_merges_them(
    dataset_directory, create_files
):
    create_files("caf\u00e9/0.jpg", "cafe\u0301/1.jpg")
    assert list_labels(dataset_directory) == ["caf\u00e9", "caf\u00e9"]


def test_iter_class_entries_with_classes_one_level_deeper_reports_their_directories(
    dataset_directory, create_files
):
    for alphabet in ("Greek", "Korean", "Latin"):
        create_files(f"{alphabet}/character0/0.jpg", f"{alphabet}/character1/0.jpg")
    message_pattern = (
        r"one level deeper, in 'Greek/character0', .* 3 more.*such as .*sample/Greek\)"
    )
    with pytest.raises(InputError, match=message_pattern):
        list_labels(dataset_directory)


@pytest.mark.parametrize(
    "path_templates",
    [
        pytest.param(["{}/images/0.jpg", "{}/images/1.jpg"], id="one subdirectory"),
        pytest.param(["{}/0.jpg", "{}/2024/1.jpg"], id="image next to subdirectory"),
    ],
)
def test_iter_class_entries_with_subdirectory_in_each_class_includes_its_images(
    path_templates, dataset_directory, create_files
):
    create_files(*(path.format(label) for label in ("cat", "dog") for path in path_templates))
    assert list_labels(dataset_directory) == ["cat", "cat", "dog", "dog"]


def test_iter_class_entries_with_subdirectories_in_few_classes_includes_their_images(
    dataset_directory, create_files
):
    create_files("cat/2023/0.jpg", "cat/2024/0.jpg", "dog/0.jpg", "fox/0.jpg")
    assert list_labels(dataset_directory) == ["cat", "cat", "dog", "fox"]


def test_iter_class_entries_with_nas_directories_lists_only_photos(dataset_directory, create_files):
    create_files("cat/0.jpg", "cat/@eaDir/0.jpg/SYNOPHOTO_THUMB_M.jpg", "#recycle/cat/1.jpg")
    assert list_labels(dataset_directory) == ["cat"]
