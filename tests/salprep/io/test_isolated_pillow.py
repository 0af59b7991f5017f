"""The pixel limit, which must not depend on the settings of the host program's Pillow."""

import resource
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from salprep.errors import InputError
from salprep.io.images import read_image
from salprep.io.isolated_pillow import open_image
from salprep.runtime.threads import map_in_threads
from salprep.stages.detection import detect

pytestmark = pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")

PHONE_PHOTO_SIZE = (16_320, 12_240)  # 200 million pixels, which Pillow's default limit refuses.


@pytest.fixture(scope="module")
def large_jpeg_path(tmp_path_factory):
    """A greyscale JPEG file of PHONE_PHOTO_SIZE in which every pixel is 100."""
    path = tmp_path_factory.mktemp("large") / "phone.jpg"
    Image.new("L", PHONE_PHOTO_SIZE, 100).save(path)
    return path


@pytest.mark.parametrize("size", [(10_000, 10_000), PHONE_PHOTO_SIZE, (20_000, 12_500)])
def test_detect_with_image_within_pixel_limit_starts_decoding_without_warning(
    tmp_path, create_truncated_png, size
):
    (tmp_path / "large.png").write_bytes(create_truncated_png(*size))
    # Only the decoder detects the truncation, so this error shows that the header was accepted.
    with pytest.raises(InputError, match="image file is truncated"):
        detect([tmp_path / "large.png"], "rbd")


def test_detect_with_image_just_above_pixel_limit_raises_input_error(
    tmp_path, create_truncated_png
):
    (tmp_path / "large.png").write_bytes(create_truncated_png(20_000, 12_501))
    with pytest.raises(InputError, match=r"large\.png: 20000×12501 pixels exceeds the limit"):
        detect([tmp_path / "large.png"], "rbd")


def test_open_image_with_200_million_pixel_tiff_returns_its_size(tmp_path):
    Image.new("1", PHONE_PHOTO_SIZE).save(tmp_path / "scan.tiff")
    with open_image(tmp_path / "scan.tiff") as image:
        assert image.size == PHONE_PHOTO_SIZE


def test_read_image_with_200_million_pixel_jpeg_on_thread_pool_returns_pixels(
    large_jpeg_path, monkeypatch
):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    images = map_in_threads(lambda path: read_image(path, min_size=1), [large_jpeg_path] * 4)
    assert [image.mean() for image in images] == [100] * 4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", ".gif", ".webp", ".avif"])
def test_read_image_with_lower_limit_in_host_pillow_ignores_that_limit(
    tmp_path, monkeypatch, suffix
):
    path = tmp_path / f"photo{suffix}"
    Image.new("RGB", (48, 32)).save(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(path).shape == (32, 48, 3)


def test_ingest_command_with_200_million_pixel_jpeg_prints_no_warning(
    demo_directory, large_jpeg_path, tmp_path
):
    dataset_directory = shutil.copytree(demo_directory, tmp_path / "data")
    shutil.copy(large_jpeg_path, dataset_directory / "train/plain_red")
    command = [sys.executable, "-m", "salprep", "ingest", dataset_directory, tmp_path / "images.h5"]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr


def test_ingest_command_with_billion_pixel_header_fails_within_four_gigabytes(
    demo_directory, tmp_path, create_truncated_png, run_failing_salprep, create_resource_limiter
):
    dataset_directory = shutil.copytree(demo_directory, tmp_path / "data")
    image_path = dataset_directory / "train/plain_red/huge.png"
    image_path.write_bytes(create_truncated_png(40_000, 25_000))
    limiter = create_resource_limiter(resource.RLIMIT_AS, 2**32)

    stderr = run_failing_salprep(
        "ingest", dataset_directory, tmp_path / "images.h5", preexec_fn=limiter
    )

    assert "huge.png: 40000×25000 pixels exceeds the limit of 250,000,000 pixels" in stderr
