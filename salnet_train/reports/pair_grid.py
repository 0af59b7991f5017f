"""A figure of the pairs that a run's hallucination mixes in one episode, with their weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from salnet_train.backends.selection import select_backend
from salnet_train.config.protocol import Subset
from salnet_train.data.reader import Batch, StoreReader
from salnet_train.models.salnet import SalNet
from salnet_train.runs.persistence import load_run_model, read_episodic_run
from salprep.io.atomic import write_atomically
from salprep.io.suffixes import check_png_suffix
from salprep.io.transforms import split_image
from salprep.runtime.device import select_device

MAX_WAY = 4
SHOT = 2  # With one shot, intra-class hallucination would have no other background to mix.
TILE_INCHES = 1.1


def plot_hallucinated_pairs(
    run_path: Path, store_path: Path, output_path: Path, dilated_paths: Sequence[Path] = ()
) -> None:
    """Plot the support set of a validation episode as a grid of foregrounds and backgrounds.

    Args:
        run_path: A run directory, or the name of a bundled run.
        store_path: A saliency store.
        output_path: The PNG file to write.
        dilated_paths: The dilated stores, if the run's method uses them.

    Raises:
        InputError: If the run has no built-in mixing, the stores lack the run's masks, or
            `output_path` does not end in .png.
    """
    check_png_suffix(output_path)
    run = read_episodic_run(run_path)
    run.config.check_builtin_mixing()
    device = select_device()
    subset = Subset("val", run.config.part)
    with StoreReader(store_path, subset, device, dilated_paths, preload=False) as reader:
        reader.check_masks(needs_masks=True, needs_dilated_masks=run.config.uses_dilation)
        sampler = reader.create_sampler(min(run.config.way, MAX_WAY), SHOT, query_count=0, seed=0)
        support = reader.read_batch(sampler.sample_episodes(1).support)
    model = load_run_model(run, select_backend(device)).to(device)
    assert isinstance(model, SalNet)
    weights = compute_pair_weights(model, support)
    figure = _create_figure(support.images.cpu().numpy(), support.masks.cpu().numpy(), weights)
    with write_atomically(output_path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)


@torch.no_grad()
def compute_pair_weights(model: SalNet, support: Batch) -> np.ndarray:
    """Return the weight of each pair of the n images of `support`, which has SHOT for each class.

    Returns:
        (n, variants, n) weights, indexed by foreground, dilation radius and background. A pair
        that the model does not mix has the weight 0.
    """
    crops = model.femn.standardize_crops(*support)
    backgrounds = model.femn.encode_crops(crops).candidate_backgrounds
    image_count = len(support.masks)
    group_size = model.method.get_mixing_group_size(image_count // SHOT, SHOT)
    group_indices = np.arange(image_count) // group_size
    is_same_group = group_indices[:, None, None] == group_indices
    weights = model.hallucination.compute_pair_weights(backgrounds[None])[0]
    return weights.cpu().numpy() * is_same_group


def _create_figure(images: np.ndarray, masks: np.ndarray, weights: np.ndarray) -> Figure:
    """Return a figure with a row for each foreground, and a column for each background.

    Args:
        images: The (n, size, size, 3) support images.
        masks: Their (n, size, size, 1 + radii) masks.
        weights: The result of `compute_pair_weights`.
    """
    image_count, variant_count, _ = weights.shape
    background_masks = np.moveaxis(masks[..., -variant_count:], 3, 0)
    foregrounds, _ = split_image(images, masks[..., 0])
    _, backgrounds = split_image(images, background_masks)  # (variants, n, size, size, 3)
    column_count = variant_count * image_count
    size = TILE_INCHES * column_count, 1.2 * TILE_INCHES * image_count + 0.5
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(image_count, column_count).reshape(weights.shape)
    for (row, variant, column), axes in np.ndenumerate(grid):
        axes.axis("off")
        if weight := weights[row, variant, column]:
            _, uncovered_background = split_image(backgrounds[variant, column], masks[row, ..., 0])
            axes.imshow(foregrounds[row] + uncovered_background)
            axes.set_title(f"p = {weight:.2g}", fontsize="small")
    figure.suptitle("Each support foreground (row) on each background (column), with its weight p")
    return figure
