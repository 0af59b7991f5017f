"""The descriptor of an image: its pooled embedding, its object's parts and its background.

A descriptor is a (PART_COUNT + 2, d) tensor with these rows:

- The pooled embedding, at unit length.
- The parts, which are clusters of salient patches. A part's length is its weight, and the weights
  sum to 1.
- The background. Its length is its cosine distance from the foreground, so it is near zero for a
  texture or a scene, in which the background is not distinct from the class.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from salnet_train.models.frozen.sampling import (
    MIN_AREA_FRACTION,
    compute_min_area_fractions,
    gather_rows,
)

PART_COUNT = 10
_CLUSTERING_STEPS = 2
_WEIGHT_OFFSET = 0.01  # With this offset, every patch has a positive weight.


class PatchFeatures(NamedTuple):
    """An encoder's output for n images."""

    pooled: Tensor  # (n, d): the output of the timm model without its classifier.
    patches: Tensor  # (n, patch_count, channels)
    saliency: Tensor  # (n, patch_count), from 0 to 1.
    attention: Tensor  # (n, patch_count): how strongly the pooled embedding depends on a patch.


def create_descriptors(
    features: PatchFeatures, project_patches: Callable[[Tensor], Tensor], photo_shapes: Tensor
) -> Tensor:
    """Return the (n, PART_COUNT + 2, d) descriptors of `features`.

    Args:
        features: An encoder's output.
        project_patches: The encoder's method of that name.
        photo_shapes: The (n, 2) heights and widths of the photos.
    """
    foreground_weights = features.saliency + _WEIGHT_OFFSET
    background_weights = (1 + _WEIGHT_OFFSET - features.saliency).square()
    part_weights = _cluster_patches(
        F.normalize(features.patches, dim=2), features.attention * foreground_weights.square()
    )
    region_weights = torch.stack([foreground_weights, background_weights], 1)
    means = F.normalize(torch.cat([part_weights, region_weights], 1), 1, 2) @ features.patches
    parts, foreground, background = F.normalize(project_patches(means), dim=2).split(
        [PART_COUNT, 1, 1], 1
    )
    part_lengths = F.normalize(part_weights.sum(2, keepdim=True), 1, 1)
    background_length = 1 - (foreground * background).sum(2, keepdim=True)
    # A tiny photo is recognised by its context too, so its background is not hallucinated.
    removable_fractions = 1 - compute_min_area_fractions(photo_shapes)[..., None]
    background_length = background_length * removable_fractions / (1 - MIN_AREA_FRACTION)
    pooled = F.normalize(features.pooled)[:, None]
    return torch.cat([pooled, parts * part_lengths, background * background_length], 1)


def get_pooled_embeddings(descriptors: Tensor) -> Tensor:
    """Return the (n, d) pooled embeddings in `descriptors`."""
    return descriptors[:, 0]


def get_parts(descriptors: Tensor) -> Tensor:
    """Return the (n, PART_COUNT, d) weighted parts in `descriptors`."""
    return descriptors[:, 1:-1]


def get_backgrounds(descriptors: Tensor) -> Tensor:
    """Return the (n, d) weighted backgrounds in `descriptors`."""
    return descriptors[:, -1]


def compute_part_similarities(left_parts: Tensor, right_parts: Tensor) -> Tensor:
    """Return the (n, m) similarities between the parts of n images and the parts of m images.

    Each part is matched with the most similar part of the other image. The result is the weighted
    mean of the matches' cosine similarities, averaged over both directions.
    """
    left_weights, right_weights = left_parts.norm(dim=2), right_parts.norm(dim=2)
    left_vectors = F.normalize(left_parts, dim=2).flatten(0, 1)
    right_vectors = F.normalize(right_parts, dim=2).flatten(0, 1)
    cosines = (left_vectors @ right_vectors.T).view(-1, PART_COUNT, len(right_parts), PART_COUNT)
    left_means = (cosines.amax(3) * left_weights[..., None]).sum(1)
    right_means = (cosines.amax(1) * right_weights).sum(2)
    return (left_means + right_means) / 2


def _cluster_patches(patches: Tensor, weights: Tensor) -> Tensor:
    """Cluster (n, count, d) unit-length `patches` by k-means, with the (n, count) `weights`.

    Returns:
        (n, PART_COUNT, count): each patch's weight in its cluster, and 0 in the other clusters.
    """
    # Each initial centre is the patch with the largest weighted distance from the earlier centres.
    seeds = []
    distances = torch.full_like(weights, 2)
    for _ in range(PART_COUNT):
        seeds.append(gather_rows(patches, (distances * weights).argmax(1, keepdim=True)))
        distances = torch.minimum(distances, 1 - (seeds[-1] * patches).sum(2))
    centers = torch.cat(seeds, 1)
    cluster_indices = torch.arange(PART_COUNT, device=patches.device)[:, None]
    for _ in range(_CLUSTERING_STEPS):
        nearest_indices = (centers @ patches.mT).argmax(1, keepdim=True)
        memberships = (nearest_indices == cluster_indices) * weights[:, None]
        centers = F.normalize(memberships @ patches, dim=2)
    return memberships
