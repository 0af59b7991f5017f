"""`salnet backgrounds`, which plots the backgrounds that the similarity prior ranks."""

import numpy as np
import pytest
from PIL import Image

from salprep.errors import InputError


def test_backgrounds_with_saliency_store_plots_images(
    run_salnet, store_directory, trained_run, tmp_path
):
    run_salnet("backgrounds", trained_run, store_directory / "rbd.h5", tmp_path / "prior.png")

    with Image.open(tmp_path / "prior.png") as figure:
        assert np.asarray(figure.convert("L")).std() > 20
        # Titles and margins are grey, so only the images can have channels that differ.
        channel_ranges = np.ptp(np.asarray(figure.convert("RGB")), axis=2)
    assert np.mean(channel_ranges > 10) > 0.1


def test_backgrounds_with_image_store_raises_input_error(
    run_salnet, store_directory, trained_run, tmp_path
):
    with pytest.raises(InputError, match="has no backgrounds"):
        run_salnet("backgrounds", trained_run, store_directory / "images.h5", tmp_path / "a.png")
