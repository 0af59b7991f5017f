"""`salnet suggest`."""

import shutil

import numpy as np
import pytest
from PIL import Image

from salnet_train.prediction.suggestion import find_distinct_indices
from salprep.errors import InputError


@pytest.fixture
def photo_directory(photos_by_class, tmp_path):
    """A directory with one photo of each of four classes, all of which are named photo.png."""
    for label, paths in photos_by_class.items():
        (tmp_path / "photos" / label).mkdir(parents=True)
        shutil.copy(paths[0], tmp_path / "photos" / label / "photo.png")
    return tmp_path / "photos"


@pytest.fixture
def run_suggest(run_salnet, random_timm_weights, photo_directory, tmp_path):
    """A function that runs `salnet suggest`, and returns the PNG files in the output directory."""

    def run_command(*options):
        default_options = "--model=test_vit", "--detector=none", f"--out={tmp_path / 'out'}"
        run_salnet("suggest", photo_directory, *default_options, *options)
        return sorted((tmp_path / "out").glob("*.png"))

    return run_command


def test_suggest_copies_only_one_photo_per_near_duplicate_group_and_keeps_originals(
    run_suggest, photo_directory
):
    originals = sorted(photo_directory.glob("*/*"))
    for index in range(5):
        pixels = np.array(Image.open(originals[0]))
        pixels[index] //= 2
        Image.fromarray(pixels).save(photo_directory / f"zz{index}.png")
    expected_contents = [path.read_bytes() for path in originals]

    copies = run_suggest("--count=6")

    assert [path.read_bytes() for path in copies] == expected_contents
    assert [path.read_bytes() for path in originals] == expected_contents


def test_suggest_with_lower_count_deletes_only_unedited_earlier_copies(run_suggest):
    *_, edited_copy = run_suggest("--count=4")
    edited_copy.write_text("edited")

    copies = run_suggest("--count=2")

    assert [path.name for path in copies] == ["001-photo.png", "002-photo.png", edited_copy.name]
    assert edited_copy.read_text() == "edited"


def test_suggest_with_output_inside_photos_raises_input_error(run_suggest, photo_directory):
    with pytest.raises(InputError, match="mixed with the originals"):
        run_suggest(f"--out={photo_directory / 'selection'}")


def test_suggest_with_skip_bad_images_omits_unreadable_photo(run_suggest, photo_directory):
    (photo_directory / "corrupt.png").write_text("not an image")
    assert len(run_suggest("--skip-bad-images")) == 4


def test_find_distinct_indices_keeps_regular_samples_of_slowly_changing_sequence():
    angles = 0.005 * np.arange(600)
    embeddings = np.stack([np.cos(angles), np.sin(angles)], 1)
    indices = find_distinct_indices(embeddings, max_cosine=np.cos(0.4975))
    assert indices.tolist() == [0, 100, 200, 300, 400, 500]
