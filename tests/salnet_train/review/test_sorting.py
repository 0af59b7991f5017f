"""Copying photos into one directory for each label."""

import shutil
from pathlib import Path

import pytest

from salnet_train.review.sorting import check_sort_directory, sort_photos
from salprep.errors import InputError
from salprep.io.listing import list_images

OUTPUT_DIRECTORY = Path("sorted")


def test_sort_photos_with_equal_file_names_makes_separate_copies(create_photo):
    paths = [create_photo(name) for name in ("x/a.png", "y/a.png", "z/A.png")]
    copy_by_path = sort_photos(dict.fromkeys(paths, "robin"), OUTPUT_DIRECTORY)
    assert [path.name for path in copy_by_path.values()] == ["a.png", "a-2.png", "A-3.png"]
    for path, copy_path in copy_by_path.items():
        assert copy_path.read_bytes() == path.read_bytes()
        assert not copy_path.samefile(path)


def test_sort_photos_with_unusual_labels_gives_each_its_own_subdirectory(create_photo):
    labels = ["..", ".", "../a", "/a", "a/b", "a\\b", "a_b", "Apple", "apple", "CON", "a.", "C:"]
    labels += ["\u00e9", "e\u0301", "\u00e9" * 300, ".hidden", "=A1"]
    label_by_path = {create_photo(f"in/{index}.png"): label for index, label in enumerate(labels)}
    copy_by_path = sort_photos(label_by_path, OUTPUT_DIRECTORY)
    directories = [path.resolve().parent for path in copy_by_path.values()]
    assert {directory.parent for directory in directories} == {OUTPUT_DIRECTORY.resolve()}
    assert len({directory.name.lower() for directory in directories}) == len(labels)
    assert len(list_images(OUTPUT_DIRECTORY)) == len(labels)
    assert sort_photos(label_by_path, OUTPUT_DIRECTORY) == copy_by_path


def test_sort_photos_with_longest_possible_file_name_shortens_it(create_photo):
    path = create_photo(f"in/{'a' * 251}.png")
    assert sort_photos({path: "robin"}, OUTPUT_DIRECTORY)[path].read_bytes() == path.read_bytes()


def test_sort_photos_after_correction_leaves_photo_only_under_new_label(create_photo):
    first, second = create_photo("in/a.png"), create_photo("in/b.png")
    sort_photos({first: "robin", second: "wren"}, OUTPUT_DIRECTORY)
    sort_photos({first: "wren", second: "wren"}, OUTPUT_DIRECTORY)
    assert list_images(OUTPUT_DIRECTORY) == ["wren/a.png", "wren/b.png"]
    assert not (OUTPUT_DIRECTORY / "robin").exists()


def test_sort_photos_again_keeps_user_files_edited_copies_and_copies_of_deleted_photos(
    create_photo,
):
    edited, deleted, moved = (create_photo(f"in/{name}.png") for name in "abc")
    sort_photos(dict.fromkeys([edited, deleted, moved], "robin"), OUTPUT_DIRECTORY)
    Path("sorted/robin/a.png").write_bytes(b"edited")
    deleted.unlink()
    shutil.copy(moved, "sorted/robin/manual copy.png")
    added_content = create_photo("sorted/wren/c.png").read_bytes()

    sort_photos(dict.fromkeys([edited, moved], "wren"), OUTPUT_DIRECTORY)

    assert list_images(OUTPUT_DIRECTORY) == [
        *("robin/a.png", "robin/b.png", "robin/manual copy.png"),
        *("wren/a.png", "wren/c-2.png", "wren/c.png"),
    ]
    assert Path("sorted/wren/c.png").read_bytes() == added_content


def test_sort_photos_with_link_as_label_directory_raises_input_error(create_photo):
    path = create_photo("in/a.png")
    OUTPUT_DIRECTORY.mkdir()
    (OUTPUT_DIRECTORY / "robin").symlink_to("../in")
    with pytest.raises(InputError, match="is a file or a symbolic link"):
        sort_photos({path: "robin"}, OUTPUT_DIRECTORY)


@pytest.mark.parametrize("output_directory", [".", "in", "in/sorted"])
def test_check_sort_directory_with_overlapping_input_raises_input_error(
    create_photo, output_directory
):
    with pytest.raises(InputError, match="overlaps the input in,"):
        check_sort_directory(Path(output_directory), [create_photo("in/a.png").parent])
