"""How the commands report or skip unreadable images."""

import csv
import errno
import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.io.store import open_store

TRUNCATED_IMAGE = "test/striped_red/001.png"
EMPTY_IMAGE = "train/plain_red/000.png"
BROKEN_LINK = "train/plain_red/005.png"
UNREADABLE_IMAGES = [TRUNCATED_IMAGE, EMPTY_IMAGE, BROKEN_LINK]


def read_skipped_paths(report_path):
    return sorted(row["path"] for row in csv.DictReader(report_path.read_text().splitlines()))


@pytest.fixture
def corrupted_dataset(demo_directory, tmp_path):
    """A copy of the demo dataset in which UNREADABLE_IMAGES cannot be read."""
    directory = shutil.copytree(demo_directory, tmp_path / "toy")
    (directory / TRUNCATED_IMAGE).write_bytes((directory / TRUNCATED_IMAGE).read_bytes()[:500])
    (directory / EMPTY_IMAGE).write_bytes(b"")
    (directory / BROKEN_LINK).unlink()
    (directory / BROKEN_LINK).symlink_to("missing")
    return directory


@pytest.mark.parametrize("command", ["ingest", "detect", "score", "shard"])
def test_command_with_unreadable_images_reports_all_of_them_in_one_error(
    run_salprep, corrupted_dataset, demo_directory, store_directory, tmp_path, command
):
    output_path = tmp_path / "output"
    # `score` and `shard` read the files as masks, so the readable files must be valid masks.
    mask_directory = shutil.copytree(demo_directory, tmp_path / "masks")
    for path in mask_directory.rglob("*.png"):
        write_image(path, np.eye(8, dtype=np.uint8) * 255)
        relative_path = path.relative_to(mask_directory).as_posix()
        if relative_path not in UNREADABLE_IMAGES:
            shutil.copy(path, corrupted_dataset / relative_path)
    maps_option = f"--settings={{maps: {corrupted_dataset}}}"
    arguments_by_command = {
        "ingest": [corrupted_dataset, output_path],
        "detect": ["rbd", corrupted_dataset, output_path],
        "score": [mask_directory, corrupted_dataset],
        "shard": ["custom", store_directory / "images.h5", output_path, maps_option],
    }
    with pytest.raises(InputError, match=r"^3 of \d+ images") as exception_info:
        run_salprep(command, *arguments_by_command[command])
    assert all(path in str(exception_info.value) for path in UNREADABLE_IMAGES)


def test_ingest_with_skip_bad_images_gives_same_store_as_after_deleting_them(
    run_salprep, corrupted_dataset, tmp_path
):
    store_path = tmp_path / "images.h5"
    report_path = tmp_path / "images.skipped.csv"
    run_salprep("ingest", corrupted_dataset, store_path, "--size=16", "--skip-bad-images")
    with open_store(store_path) as store:
        fingerprint = store.attrs["fingerprint"]
        assert store.attrs["skipped_images"] == 3
    assert read_skipped_paths(report_path) == UNREADABLE_IMAGES

    for relative_path in UNREADABLE_IMAGES:
        (corrupted_dataset / relative_path).unlink()
    run_salprep("ingest", corrupted_dataset, store_path, "--size=16")
    with open_store(store_path) as store:
        assert store.attrs["fingerprint"] == fingerprint
        assert store.attrs["skipped_images"] == 0
    assert not report_path.exists()


def test_detect_with_skip_bad_images_writes_maps_of_readable_images_only(
    run_salprep, corrupted_dataset, demo_directory, tmp_path
):
    expected_directory = tmp_path / "expected"
    output_directory = tmp_path / "output"
    run_salprep("detect", "rbd", demo_directory / "train/plain_red", expected_directory)
    shutil.copytree(expected_directory, output_directory)  # Has stale maps of the unreadable files.

    image_directory = corrupted_dataset / "train/plain_red"
    run_salprep("detect", "rbd", image_directory, output_directory, "--skip-bad-images")

    assert read_skipped_paths(output_directory / "maps.skipped.csv") == [
        str(corrupted_dataset / EMPTY_IMAGE),
        str(corrupted_dataset / BROKEN_LINK),
    ]
    map_paths = sorted(output_directory.glob("*.png"))
    assert [path.stem for path in map_paths] == ["001", "002", "003", "004"]
    for map_path in map_paths:
        assert map_path.read_bytes() == (expected_directory / map_path.name).read_bytes()


def test_score_with_skip_bad_images_scores_only_readable_pairs(run_salprep, tmp_path):
    # Each value is (width in the map, width in the mask) of an object at the left edge.
    object_widths = {"a": (20, 1), "b": (10, 5), "c": (1, 19), "d": (6, 8)}
    for stem, widths in object_widths.items():
        for directory_name, width in zip(("maps", "masks"), widths, strict=True):
            pixels = np.zeros((10, 20), np.uint8)
            pixels[:, :width] = 255
            write_image(tmp_path / directory_name / f"{stem}.png", pixels)
    unreadable_paths = [tmp_path / "maps/a.png", tmp_path / "masks/c.png"]
    for path in unreadable_paths:
        path.write_bytes(b"")

    stdout = run_salprep("score", tmp_path / "maps", tmp_path / "masks", "--skip-bad-images")

    scores = json.loads(stdout)
    skipped_paths = [message.partition(": ")[0] for message in scores["skipped"]]
    assert skipped_paths == [str(path) for path in unreadable_paths]
    assert scores["images"] == 2
    # Only the pairs b and d are readable.
    assert scores["mae"] == pytest.approx((5 / 20 + 2 / 20) / 2)
    precision = (5 / 10 + 1) / 2
    recall = (1 + 6 / 8) / 2
    assert scores["max_f"] == round(1.3 * precision * recall / (0.3 * precision + recall), 4)


def test_detect_with_every_image_skipped_raises_input_error(run_salprep, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/empty.jpg").touch()
    with pytest.raises(InputError, match="No images remain"):
        run_salprep("detect", "rbd", tmp_path / "photos", tmp_path / "maps", "--skip-bad-images")


def test_ingest_with_non_utf8_file_names_reports_them_before_reading_images(
    run_salprep, corrupted_dataset, tmp_path
):
    for file_name in ("caf\udce9.png", "th\udce9.png"):
        (corrupted_dataset / "train/plain_red" / file_name).touch()
    with pytest.raises(InputError, match=r"(?s)not UTF-8.*caf.udce9.*th.udce9"):
        run_salprep("ingest", corrupted_dataset, tmp_path / "images.h5")


@pytest.mark.parametrize(
    ("system_error", "expected_errno"),
    [(MemoryError(), errno.ENOMEM), (OSError(errno.EIO, "Input/output error"), errno.EIO)],
)
def test_ingest_with_skip_bad_images_and_system_error_raises_instead_of_skipping(
    run_salprep, demo_directory, tmp_path, monkeypatch, system_error, expected_errno
):
    # Every decoder allocates its pixel buffer through this function.
    monkeypatch.setattr(Image.core, "new", Mock(side_effect=system_error))
    with pytest.raises(OSError, match=rf"\[Errno {expected_errno}\]"):
        run_salprep("ingest", demo_directory, tmp_path / "images.h5", "--skip-bad-images")
