"""A figure of the backgrounds that a run's similarity prior weights most and least."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from salnet_train.backends.selection import select_backend
from salnet_train.config.protocol import Subset
from salnet_train.data.episodes import select_evenly_spaced_indices
from salnet_train.data.reader import StoreReader
from salnet_train.models.femn import Femn
from salnet_train.models.hallucination import compute_similarity_prior
from salnet_train.runs.persistence import load_run_weights, read_episodic_run
from salprep.errors import InputError
from salprep.io.atomic import write_atomically
from salprep.io.suffixes import check_png_suffix
from salprep.runtime.device import select_device

CANDIDATE_COUNT = 200  # The number of validation images whose backgrounds are ranked.
SAMPLE_COUNT = 6  # The number of rows in the figure.
EXTREME_COUNT = 4  # The number of backgrounds that are shown from each end of a ranking.


@torch.no_grad()
def plot_ranked_backgrounds(run_path: Path, store_path: Path, output_path: Path) -> None:
    """Plot sample validation images, each beside its highest- and lowest-weighted backgrounds.

    Args:
        run_path: A run directory, or the name of a bundled run.
        store_path: A saliency store.
        output_path: The PNG file to write.

    Raises:
        InputError: If the run has no similarity prior, `store_path` has no backgrounds, or
            `output_path` does not end in .png.
    """
    check_png_suffix(output_path)
    run = read_episodic_run(run_path)
    method = run.config.hallucination
    if not method.alpha:
        raise InputError(f"{run.directory} has no similarity prior, because it has alpha=0.")
    device = select_device()
    femn = Femn(method.architecture, select_backend(device), run.config.episodic.mirrors)
    load_run_weights({"femn": femn}, run.directory)
    femn.to(device).eval()
    with StoreReader(store_path, Subset("val", run.config.part), device, preload=False) as reader:
        if not reader.has_masks:
            raise InputError(f"{store_path} has no backgrounds. Pass a saliency store.")
        batch = reader.read_batch(select_evenly_spaced_indices(len(reader), CANDIDATE_COUNT))

    encoded = femn.encode_crops(femn.standardize_crops(*batch))
    prior = compute_similarity_prior(encoded.candidate_backgrounds[0], method.alpha)
    figure = _create_figure(
        batch.images.cpu().numpy(), batch.backgrounds.cpu().numpy(), prior.cpu().numpy()
    )
    with write_atomically(output_path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)


def _create_figure(images: np.ndarray, backgrounds: np.ndarray, prior: np.ndarray) -> Figure:
    """Return a figure with one row for each of up to SAMPLE_COUNT images.

    Args:
        images: The candidate images, of shape (count, height, width, 3).
        backgrounds: The background of each image, with the shape of `images`.
        prior: Weights of shape (count, count). `prior[i, j]` weights background j for image i.
    """
    sample_indices = select_evenly_spaced_indices(len(images), SAMPLE_COUNT)
    extreme_count = min(EXTREME_COUNT, (len(images) - 1) // 2)
    column_count = 1 + 2 * extreme_count
    figure = Figure((1.2 * column_count, 1.4 * len(sample_indices) + 0.4), layout="constrained")
    grid = figure.subplots(len(sample_indices), column_count, squeeze=False)
    for row_axes, image_index in zip(grid, sample_indices, strict=True):
        weights = prior[image_index]
        ranking = [index for index in np.argsort(-weights) if index != image_index]
        tiles = [(images[image_index], "image")]
        for index in ranking[:extreme_count] + ranking[len(ranking) - extreme_count :]:
            tiles.append((backgrounds[index], f"p = {weights[index]:.2g}"))
        for axes, (pixels, title) in zip(row_axes, tiles, strict=True):
            axes.imshow(pixels)
            axes.set_title(title, fontsize="small")
            axes.axis("off")
    figure.suptitle(
        f"The {extreme_count} backgrounds that the prior weights most, then the {extreme_count} "
        "that it weights least"
    )
    return figure
