"""Error collection while reading batches of images."""

import numpy as np
import pytest
from PIL import Image

from salprep.io.batches import UnreadableImagesError, read_batches
from salprep.io.images import read_image


def test_read_batches_with_unreadable_files_reports_all_of_them_in_one_error(tmp_path, rng):
    Image.fromarray(rng.integers(256, size=(64, 64), dtype=np.uint8)).save(tmp_path / "valid.jpg")
    jpeg_bytes = (tmp_path / "valid.jpg").read_bytes()
    invalid_files = {
        "truncated.jpg": jpeg_bytes[: len(jpeg_bytes) // 2],
        "empty.png": b"",
        "page.jpg": b"<html>",
    }
    for file_name, content in invalid_files.items():
        (tmp_path / file_name).write_bytes(content)

    with pytest.raises(UnreadableImagesError, match="3 of 4") as exception_info:
        list(read_batches(sorted(tmp_path.iterdir()), read_image, batch_size=1))

    assert all(file_name in str(exception_info.value) for file_name in invalid_files)
    assert "valid.jpg" not in str(exception_info.value)
