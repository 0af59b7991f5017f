"""Scoring directories of saliency maps against masks."""

import json

import numpy as np
import pytest

from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.reports.map_scores import score_directories


def create_mask(object_width, height=10):
    """Return a mask of 20 columns in which the leftmost `object_width` columns are 255."""
    mask = np.zeros((height, 20), np.uint8)
    mask[:, :object_width] = 255
    return mask


def test_score_command_with_two_pairs_prints_both_f_measures(run_salprep, tmp_path):
    for stem, predicted_width in {"wide": 10, "narrow": 1}.items():
        write_image(tmp_path / f"maps/{stem}.png", create_mask(predicted_width))
        write_image(tmp_path / f"masks/{stem}.bmp", create_mask(5))

    scores = json.loads(run_salprep("score", tmp_path / "maps", tmp_path / "masks"))

    precision = (5 / 10 + 1) / 2
    recall = (1 + 1 / 5) / 2
    assert scores["max_f"] == round(1.3 * precision * recall / (0.3 * precision + recall), 4)
    wide_f, narrow_f = 1.3 * 0.5 / (0.3 * 0.5 + 1), 1.3 * 0.2 / (0.3 + 0.2)
    assert scores["max_f_per_image"] == round((wide_f + narrow_f) / 2, 4)
    lowest_threshold_f = 1.3 * 0.25 / (0.3 * 0.25 + 1)  # Every pixel is predicted to be salient.
    expected_mean_f = (255 * (wide_f + narrow_f) / 2 + lowest_threshold_f) / 256
    assert scores["mean_f_per_image"] == round(expected_mean_f, 4)
    assert scores["mae"] == pytest.approx((5 / 20 + 4 / 20) / 2)


def test_score_directories_with_map_of_other_size_resizes_and_counts_map(tmp_path):
    for stem, map_height in {"shorter": 5, "equal": 10, "taller": 12}.items():
        write_image(tmp_path / f"maps/{stem}.png", create_mask(3, map_height))
        write_image(tmp_path / f"masks/{stem}.png", create_mask(3))
    scores = score_directories(tmp_path / "maps", tmp_path / "masks")
    assert (scores["images"], scores["resized_maps"]) == (3, 2)
    assert (scores["max_f"], scores["mae"]) == (1, 0)


def test_score_directories_with_16_bit_labels_and_exact_map_returns_perfect_scores(tmp_path):
    write_image(tmp_path / "maps/a.png", create_mask(3))
    write_image(tmp_path / "masks/a.png", create_mask(3).astype(np.uint16) // 255)
    scores = score_directories(tmp_path / "maps", tmp_path / "masks")
    assert (scores["max_f"], scores["mae"]) == (1, 0)


def test_score_directories_with_trimap_raises_with_path_and_values(tmp_path):
    write_image(tmp_path / "maps/a.png", create_mask(3))
    write_image(tmp_path / "masks/a.png", 1 + create_mask(3) // 255 + create_mask(6) // 255)
    with pytest.raises(InputError, match=r"masks/a\.png: the mask has the values 1, 2, 3,"):
        score_directories(tmp_path / "maps", tmp_path / "masks")


def test_score_directories_with_unpaired_map_raises_with_map_path(tmp_path):
    for relative_path in ("maps/a.png", "masks/a.png", "maps/unpaired.png"):
        write_image(tmp_path / relative_path, create_mask(3))
    with pytest.raises(InputError, match=r"unpaired\.png"):
        score_directories(tmp_path / "maps", tmp_path / "masks")


def test_score_directories_with_black_objects_on_white_raises_input_error(tmp_path):
    mask = np.pad(np.full((4, 4), 255, np.uint8), 3)
    write_image(tmp_path / "maps/a.png", mask)
    write_image(tmp_path / "masks/a.png", 255 - mask)
    with pytest.raises(InputError, match=r"appear to be inverted: in 1 of 1 .*masks/a\.png"):
        score_directories(tmp_path / "maps", tmp_path / "masks")


def test_score_directories_with_skipped_file_and_ambiguous_mask_reports_that_mask(tmp_path):
    for stem in ("empty", "ambiguous"):
        write_image(tmp_path / f"maps/{stem}.png", create_mask(3))
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/empty.png").touch()
    write_image(tmp_path / "masks/ambiguous.png", 1 + create_mask(3) // 255)
    with pytest.raises(InputError, match=r"ambiguous\.png: the mask has the values 1, 2,"):
        score_directories(tmp_path / "maps", tmp_path / "masks", skip_bad_images=True)
