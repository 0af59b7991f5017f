"""Tests of the listing and pairing of image files."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from salprep.errors import InputError
from salprep.io.images import read_image
from salprep.io.listing import (
    describe_skipped_files,
    index_images_by_stem,
    list_images,
    pair_with_masks,
)


def create_files(directory, relative_paths):
    for relative_path in relative_paths:
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (directory / relative_path).touch()


@pytest.mark.parametrize(
    "relative_path",
    [
        "cat/@eaDir/0.jpg/SYNOPHOTO_THUMB_M.jpg",
        "#recycle/cat/0.jpg",
        "#snapshot/GMT-2024/cat/0.jpg",
        "@Recycle/0.jpg",
        "@Recently-Snapshot/GMT-2024/0.jpg",
        "cat/.@__thumb/default0.jpg",
        "~snapshot/hourly.0/cat/0.jpg",
        "$RECYCLE.BIN/S-1-5-21/$R0.jpg",
        "System Volume Information/IndexerVolumeGuid",
        "lost+found/0.jpg",
        "cat/THUMBS.DB",
        "cat/Icon\r",
        "cat/0.sync-conflict-20240105-101500-ABCDEFG.jpg",
        "cat/0 (Ann's conflicted copy 2024-01-05).jpg",
    ],
)
def test_list_images_with_file_added_by_other_software_ignores_it(tmp_path, relative_path):
    create_files(tmp_path, ["cat/0.jpg", relative_path])
    assert list_images(tmp_path) == ["cat/0.jpg"]
    assert describe_skipped_files(tmp_path) == []


def test_list_images_with_names_similar_to_ignored_names_lists_them(tmp_path):
    relative_paths = ["#1/0.jpg", "@home/0.jpg", "conflict/conflict.jpg", "recycle/0.jpg"]
    create_files(tmp_path, relative_paths)
    assert list_images(tmp_path) == relative_paths


def test_list_images_with_link_to_other_directory_follows_link(tmp_path):
    create_files(tmp_path, ["other/0.jpg", "photos/1.jpg"])
    (tmp_path / "photos/cat").symlink_to("../other")
    assert list_images(tmp_path / "photos") == ["1.jpg", "cat/0.jpg"]


def test_list_images_with_link_to_parent_directory_raises_input_error(tmp_path):
    create_files(tmp_path, ["cat/0.jpg"])
    (tmp_path / "cat/all").symlink_to("..")
    with pytest.raises(InputError, match=r"cat/all points to .* Remove the link"):
        list_images(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "image_format"),
    [(".HIF", "HEIF"), (".MPO", "MPO"), (".insp", "JPEG"), (".j2k", "JPEG2000"), (".pnm", "PPM")],
)
def test_list_images_with_alternative_suffix_lists_readable_image(tmp_path, suffix, image_format):
    color = (200, 100, 50)
    image = Image.new("RGB", (16, 16), color)
    path = tmp_path / f"photo{suffix}"
    if image_format == "HEIF":
        pillow_heif.from_pillow(image).save(path)
    else:
        image.save(path, image_format)
    assert list_images(tmp_path) == [path.name]
    np.testing.assert_allclose(read_image(path).mean(axis=(0, 1)), color, atol=5)


def test_index_images_by_stem_with_few_clashes_reports_every_file(tmp_path):
    clashing_names = [f"{index}.{suffix}" for index in range(3) for suffix in ("jpg", "png")]
    create_files(tmp_path, [*clashing_names, "unique.jpg"])
    with pytest.raises(InputError, match="differ only in their suffix") as error_info:
        index_images_by_stem(tmp_path)
    listed_paths = str(error_info.value).split("\n  ")[1:]
    assert listed_paths == [f"{tmp_path}/{name}" for name in clashing_names]


def test_index_images_by_stem_with_many_clashes_reports_their_patterns(tmp_path):
    create_files(
        tmp_path, [f"IMG_{index:04}.{suffix}" for index in range(50) for suffix in ("HEIC", "JPG")]
    )
    with pytest.raises(InputError) as error_info:
        index_images_by_stem(tmp_path)
    _, heic_line, jpeg_line = str(error_info.value).splitlines()
    assert heic_line.startswith(f"  50 files that match '{tmp_path}/IMG_*.HEIC'")
    assert jpeg_line.startswith(f"  50 files that match '{tmp_path}/IMG_*.JPG'")


def test_pair_with_masks_with_few_unpaired_files_reports_every_file(tmp_path):
    create_files(tmp_path, ["images/a.jpg", "images/b.jpg", "masks/a.png", "masks/c.png"])
    with pytest.raises(
        InputError, match=r"(?s)\(1 of 2\).*images/b\.jpg.*\(1 of 2\).*masks/c\.png"
    ):
        pair_with_masks(tmp_path / "images", tmp_path / "masks")


def test_pair_with_masks_with_many_unpaired_files_reports_their_patterns(tmp_path):
    for index in range(100):
        create_files(tmp_path, [f"images/{index}.jpg", f"masks/{index}_mask.png"])
    with pytest.raises(InputError) as error_info:
        pair_with_masks(tmp_path / "images", tmp_path / "masks")
    _, _, image_line, _, mask_line = str(error_info.value).splitlines()
    assert image_line.startswith(f"  100 files that match '{tmp_path}/images/*.jpg'")
    assert mask_line.startswith(f"  100 files that match '{tmp_path}/masks/*_mask.png'")
