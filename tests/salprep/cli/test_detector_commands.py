"""The commands `salprep detect` and `salprep cutout`."""

import subprocess
import sys

import numpy as np
import pytest

from salprep.datasets.demo import generate_demo_image
from salprep.detectors import load_detector
from salprep.errors import InputError
from salprep.io.images import read_image, write_image


@pytest.fixture
def image_directory(tmp_path, rng):
    """A directory that contains the demo image a.png."""
    image, _ = generate_demo_image(0, rng)
    write_image(tmp_path / "images/a.png", image)
    return tmp_path / "images"


def test_detect_writes_each_map_at_relative_path_of_its_image(run_salprep, tmp_path, rng):
    images_by_stem = {}
    for index in range(20):
        image, _ = generate_demo_image(index, rng)
        stem = f"class{index % 2}/v1.{index}"  # The dot in the stem does not start a suffix.
        images_by_stem[stem] = image[: 40 + index]
        write_image(tmp_path / f"images/{stem}.bmp", images_by_stem[stem])

    run_salprep("detect", "rbd", tmp_path / "images", tmp_path / "maps")

    expected_maps = load_detector("rbd")(list(images_by_stem.values()))
    for stem, expected in zip(images_by_stem, expected_maps, strict=True):
        assert np.array_equal(read_image(tmp_path / f"maps/{stem}.png")[..., 0], expected)


def test_detect_into_image_directory_raises_input_error(run_salprep, image_directory):
    with pytest.raises(InputError, match="overwrite"):
        run_salprep("detect", "rbd", image_directory, image_directory)


def test_detect_with_images_differing_only_in_suffix_raises_input_error(
    run_salprep, image_directory, tmp_path
):
    write_image(image_directory / "a.jpg", read_image(image_directory / "a.png"))
    with pytest.raises(InputError, match=r"differ only in .*suffix"):
        run_salprep("detect", "rbd", image_directory, tmp_path / "maps")


def test_cutout_with_skip_bad_images_writes_other_cutouts_and_report(
    run_salprep, image_directory, tmp_path
):
    (image_directory / "bad.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"bad\.jpg"):
        run_salprep("cutout", "rbd", image_directory, tmp_path / "cutouts")

    run_salprep("cutout", "rbd", image_directory, tmp_path / "cutouts", "--skip-bad-images")

    assert [path.name for path in (tmp_path / "cutouts").glob("*.png")] == ["a.png"]
    assert "bad.jpg" in (tmp_path / "cutouts/cutouts.skipped.csv").read_text()


def test_cutout_into_directory_of_maps_raises_input_error(run_salprep, image_directory, tmp_path):
    run_salprep("detect", "rbd", image_directory, tmp_path / "maps")
    with pytest.raises(InputError, match="not recorded as an output of `salprep cutout`"):
        run_salprep("cutout", "rbd", image_directory, tmp_path / "maps")


@pytest.mark.parametrize(
    ("detector_name", "slow_module"), [("rbd", "torch"), ("mnl", "timm"), ("rfcn", "timm")]
)
def test_detect_with_bundled_detector_does_not_import_slow_module(
    image_directory, tmp_path, detector_name, slow_module
):
    # A None entry in `sys.modules` makes any import of that module raise an error.
    script = f"import sys; sys.modules['{slow_module}'] = None; import salprep.__main__"
    arguments = ["detect", detector_name, image_directory, tmp_path / "maps"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    assert (tmp_path / "maps/a.png").is_file()
