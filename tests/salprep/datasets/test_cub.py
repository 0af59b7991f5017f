"""The `cub` format, on a generated copy of the layout of CUB-200-2011."""

import pytest

from salprep.datasets import get_dataset_format, list_dataset
from salprep.errors import InputError


@pytest.fixture
def create_cub(dataset_directory, create_files):
    """A function that creates CUB_200_2011/ with one empty image per class, and returns it."""

    def create_layout(class_count=8):
        paths = [f"{number:03}.Bird/0.jpg" for number in range(1, class_count + 1)]
        names = "classes.txt", "attributes/certainties.txt", *(f"images/{path}" for path in paths)
        create_files("attributes.txt", *(f"CUB_200_2011/{name}" for name in names))
        root = dataset_directory / "CUB_200_2011"
        index_lines = [f"{image_id} {path}\n" for image_id, path in enumerate(paths, 1)]
        (root / "images.txt").write_text("".join(index_lines))
        return root

    return create_layout


def list_class_numbers(entries, split):
    return [int(entry.label[:3]) for entry in entries if entry.split == split]


def test_list_dataset_with_cub_uses_frn_split(create_cub, dataset_directory):
    create_cub(class_count=200)
    entries = list_dataset(dataset_directory)
    assert list_class_numbers(entries, "train") == list(range(2, 201, 2))
    assert list_class_numbers(entries, "val") == list(range(1, 201, 4))
    assert list_class_numbers(entries, "test") == list(range(3, 201, 4))


@pytest.mark.parametrize("mask_directory", ["segmentations", "CUB_200_2011/segmentations"])
def test_list_dataset_with_cub_ignores_masks_and_unlisted_images(
    create_cub, create_files, dataset_directory, mask_directory
):
    create_cub()
    create_files(f"{mask_directory}/001.Bird/0.png", "CUB_200_2011/images/001.Bird/0_rgb.jpg")
    assert sorted(entry.path for entry in list_dataset(dataset_directory)) == [
        f"CUB_200_2011/images/00{number}.Bird/0.jpg" for number in range(1, 9)
    ]


def test_list_dataset_with_cub_images_directory_keeps_released_generated_split(create_cub):
    image_directory = create_cub() / "images"
    assert get_dataset_format(image_directory).name == "class_folders"
    assert list_class_numbers(list_dataset(image_directory), "test") == [1, 5, 8]


def test_list_dataset_with_split_files_in_cub_directory_uses_their_splits(create_cub):
    root = create_cub()
    for number, split in enumerate(["train", "test", "val"], 1):
        label = f"00{number}.Bird"
        (root / f"{split}.csv").write_text(f"filename,label\n{label}/0.jpg,{label}\n")
    assert list_class_numbers(list_dataset(root), "test") == [2]


@pytest.mark.parametrize(
    ("deleted_path", "message_pattern"),
    [
        ("images.txt", r"images\.txt is missing\. Unpack"),
        ("images/002.Bird/0.jpg", r"do not exist: 'images/002\.Bird/0\.jpg'\. Unpack"),
    ],
)
def test_list_dataset_with_incomplete_cub_reports_missing_file(
    create_cub, dataset_directory, deleted_path, message_pattern
):
    (create_cub() / deleted_path).unlink()
    with pytest.raises(InputError, match=message_pattern):
        list_dataset(dataset_directory)


@pytest.mark.parametrize(
    ("index_text", "message_pattern"),
    [
        ("1 001.Bird/0.jpg\n2 002.Bi", r"line 2: expected an image ID .* got '2 002\.Bi'"),
        ("1 001.Bird/0.jpg\n2 002.Bird/0.jpg\n", "no class of the test split"),
        ("", "no class of the train split"),
    ],
)
def test_list_dataset_with_truncated_cub_index_raises_input_error(
    create_cub, dataset_directory, index_text, message_pattern
):
    (create_cub() / "images.txt").write_text(index_text)
    with pytest.raises(InputError, match=message_pattern):
        list_dataset(dataset_directory)
