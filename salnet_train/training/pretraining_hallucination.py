"""Hallucination in pre-training: part of each batch is mixed with other images' backgrounds.

The backgrounds are exchanged before they are encoded, and each gets a hole in the shape of its new
foreground. If it kept its own hole, the network could recognise a hallucinated pair by that shape,
and keep relying on the background in all other images.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from salnet_train.config.run import PretrainingHallucination
from salnet_train.data.augmentation import split_images
from salnet_train.data.reader import Batch, copy_to_device
from salnet_train.models.femn import Crops
from salnet_train.models.hallucination import compute_similarity_prior

_MIN_PRIOR = 1e-30  # Keeps a candidate's score positive if the prior underflows.
_THUMBNAIL_SIDE = 8  # The prior compares backgrounds at this resolution.
# The weight of each blur, by the side of its grid. A coarser grid matters only where the finer ones
# contain no background.
_FILL_WEIGHTS = {8: 1, 3: 0.05, 1: 0.002}
_MIN_VISIBILITY = 1e-4  # With this term, an image without any background is filled with zeros.


def order_in_class_pairs(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """Return a random permutation of the images in which neighbouring pairs share a class.

    Intra-class hallucination needs this order, because a uniformly sampled batch seldom has two
    images of one class if the dataset has many classes.
    """
    indices = rng.permutation(len(labels))
    indices = indices[np.argsort(labels[indices], kind="stable")]
    paired_count = len(indices) - len(indices) % 2
    pairs = rng.permutation(indices[:paired_count].reshape(-1, 2))
    return np.append(pairs, indices[paired_count:])


def sample_background_masks(rng: np.random.Generator, batch: Batch) -> Batch:
    """Return `batch` with two masks for each image: its soft mask, and the mask of its background.

    The second mask is sampled uniformly from the soft mask and the dilated masks, because a model
    with dilation encodes dilated support backgrounds and undilated query backgrounds.
    """
    image_count, *_, mask_count = batch.masks.shape
    mask_indices = copy_to_device(rng.integers(mask_count, size=image_count), batch.masks.device)
    background_masks = batch.masks.take_along_dim(mask_indices[:, None, None, None], 3)
    return batch._replace(masks=torch.cat([batch.masks[..., :1], background_masks], 3))


def sample_candidate_scores(
    rng: np.random.Generator, labels: np.ndarray, config: PretrainingHallucination
) -> np.ndarray:
    """Sample a random score for each background that each foreground of a batch may be mixed with.

    Each score is the reciprocal of an exponential variate. After a row is multiplied by weights,
    the probability that an element is the largest is therefore proportional to its weight.

    Returns:
        (n, n) scores, where n is `len(labels)`. Element (i, j) is 0 unless foreground i may be
        mixed with background j. A foreground that is not mixed has only its own background.
    """
    image_count = len(labels)
    is_candidate = ~np.eye(image_count, dtype=bool)
    is_candidate[round(config.fraction * image_count) :] = False
    if config.mixing == "intra":
        is_candidate &= labels[:, None] == labels
    elif config.mixing == "none":
        is_candidate[:] = False
    np.fill_diagonal(is_candidate, ~is_candidate.any(1))
    return (is_candidate / rng.exponential(size=is_candidate.shape)).astype(np.float32)


def fill_objects(images: Tensor, masks: Tensor) -> Tensor:
    """Return `images` with each object replaced by a blur of the surrounding background.

    Args:
        images: (n, 3, side, side) standardised images.
        masks: (n, 1, side, side) soft masks, from 0 to 1.
    """
    visibility = 1 - F.max_pool2d(masks, kernel_size=3, stride=1, padding=1)
    channels = torch.cat([images * visibility, visibility], 1)
    blurred = torch.zeros_like(channels)
    for grid_side, weight in _FILL_WEIGHTS.items():
        grid = F.adaptive_avg_pool2d(channels, grid_side)
        blurred += weight * F.interpolate(grid, images.shape[2:], mode="bilinear")
    fill = blurred[:, :3] / (blurred[:, 3:] + _MIN_VISIBILITY)
    return fill.lerp(images, visibility)


def hallucinate_batch(
    images: Tensor,
    masks: Tensor,
    targets: Tensor,
    candidate_scores: Tensor,
    config: PretrainingHallucination,
) -> tuple[Crops, Tensor]:
    """Pair each foreground with one of its candidate backgrounds, sampled by the similarity prior.

    Args:
        images: The n images from `augment_batch`.
        masks: Their masks from `augment_batch`.
        targets: The (n, class_count) one-hot labels of the images.
        candidate_scores: The result of `sample_candidate_scores`.
        config: The run's hallucination settings.

    Returns:
        The n pairs, and their (n, class_count) target probabilities. The foreground's class has
        the probability `config.foreground_weight`, and the background's class has the rest.
    """
    scenes = fill_objects(images, masks[:, :1])
    if config.alpha:
        # Encoding the backgrounds for the prior would take another pass of the backbone.
        thumbnails = F.adaptive_avg_pool2d(scenes, _THUMBNAIL_SIDE)
        prior = compute_similarity_prior(thumbnails, config.alpha)
        candidate_scores = candidate_scores * prior.clamp(min=_MIN_PRIOR)
    scene_indices = candidate_scores.argmax(1)
    is_real_pair = scene_indices == torch.arange(len(images), device=images.device)
    scenes = torch.where(is_real_pair[:, None, None, None], images, scenes[scene_indices])
    mixed_targets = targets[scene_indices].lerp(targets, config.foreground_weight)
    return split_images(images, scenes, masks), mixed_targets
