"""`salnet pairs`, which plots the pairs that hallucination mixes."""

import numpy as np
import pytest
import torch
from PIL import Image

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.config.recipe import ModelOptions
from salnet_train.data.reader import Batch
from salnet_train.models.salnet import SalNet
from salnet_train.reports.pair_grid import compute_pair_weights
from salprep.errors import InputError


def compute_weights(mask_count=1, **method_settings):
    """Return the pair weights of a random model for two classes of two random images."""
    model = SalNet(Method(**method_settings), Backend(), ModelOptions()).eval()
    foregrounds, backgrounds = torch.randint(128, (2, 4, 16, 16, 3), dtype=torch.uint8)
    masks = torch.randint(256, (4, 16, 16, mask_count), dtype=torch.uint8)
    return compute_pair_weights(model, Batch(foregrounds, backgrounds, masks))


@pytest.mark.parametrize(
    ("mixing", "expected"),
    [
        ("none", np.eye(4)),
        ("intra", np.kron(np.eye(2), np.ones((2, 2)))),
        ("inter", np.ones((4, 4))),
    ],
)
def test_compute_pair_weights_without_prior_is_one_for_each_mixed_pair(rng, mixing, expected):
    assert np.array_equal(compute_weights(mixing=mixing)[:, 0], expected)


def test_compute_pair_weights_with_prior_and_dilation_lowers_other_backgrounds(rng):
    weights = compute_weights(mask_count=3, mixing="inter", alpha=1, dilated=True)
    is_real_pair = np.broadcast_to(np.eye(4, dtype=bool)[:, None], (4, 2, 4))
    assert weights[is_real_pair] == pytest.approx(1)
    assert ((weights[~is_real_pair] > 0) & (weights[~is_real_pair] < 1)).all()


def test_pairs_with_saliency_store_plots_images(run_salnet, store_directory, trained_run, tmp_path):
    run_salnet("pairs", trained_run, store_directory / "rbd.h5", tmp_path / "pairs.png")
    with Image.open(tmp_path / "pairs.png") as figure:
        # Titles and margins are grey, so only the images can have channels that differ.
        channel_ranges = np.ptp(np.asarray(figure.convert("RGB")), axis=2)
    assert np.mean(channel_ranges > 10) > 0.1


def test_pairs_with_whole_image_method_raises_input_error(run_salnet, store_directory, tmp_path):
    store_path = store_directory / "rbd.h5"
    run_salnet("train", store_path, tmp_path / "run", "--method=cosine", "--recipe=smoke")
    with pytest.raises(InputError, match="got the method cosine"):
        run_salnet("pairs", tmp_path / "run", store_path, tmp_path / "pairs.png")
