"""Filters that make predicted saliency maps consistent with their images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from salprep.detectors.learned.transforms import resize_bilinear

_AFFINITY_TEMPERATURE = 0.1  # The softmax temperature for the cosine similarity of two patches.
_COLOR_TEMPERATURE = 0.03  # The softmax temperature for the L1 colour distance of two pixels.
_PAMR_ITERATIONS = 5
_PAMR_DILATIONS = (1, 2, 4)
_NEIGHBOR_OFFSETS = [
    (y * dilation, x * dilation)
    for dilation in _PAMR_DILATIONS
    for y in (-1, 0, 1)
    for x in (-1, 0, 1)
    if (y, x) != (0, 0)
]
_K_MEANS_ITERATIONS = 5


def propagate_by_affinity(saliency: Tensor, features: Tensor) -> Tensor:
    """Return maps in which each patch has the average saliency of patches with similar features.

    The averaging spreads saliency from the detected part of an object to the rest of the object.
    Only each patch's mean is shifted, so the detail within a patch is preserved.

    Args:
        saliency: The (batch, maps_per_image, height, width) maps.
        features: The (batch, grid_height, grid_width, channels) features of the patches.

    Returns:
        Maps with the shape of `saliency`.
    """
    patches = F.normalize(features.flatten(1, 2), dim=2)
    affinity = (patches @ patches.mT / _AFFINITY_TEMPERATURE).softmax(dim=1)
    patch_saliency = F.adaptive_avg_pool2d(saliency, (features.shape[1], features.shape[2]))
    propagated = (patch_saliency.flatten(2) @ affinity).view_as(patch_saliency)
    return saliency + resize_bilinear(propagated - patch_saliency, saliency.shape[2:])


def apply_pamr(saliency: Tensor, images: Tensor) -> Tensor:
    """Return a copy of `saliency` whose edges are aligned with the colour edges of `images`.

    This is pixel-adaptive mask refinement (PAMR; Araslanov and Roth, CVPR 2020). Each iteration
    replaces every value by the average of its neighbours, weighted by their similarity in colour.

    Args:
        saliency: The (batch, maps_per_image, height, width) maps.
        images: The (batch, 3, height, width) RGB images, with values from 0 to 1.

    Returns:
        Maps with the shape of `saliency`.
    """
    color_distances = [
        (neighbors - images).abs_().sum(dim=1, keepdim=True)
        for neighbors in _get_shifted_views(images)
    ]
    neighbor_weights = (torch.stack(color_distances) / -_COLOR_TEMPERATURE).softmax(dim=0)
    for _ in range(_PAMR_ITERATIONS):
        averaged = torch.zeros_like(saliency)
        for weights, neighbors in zip(neighbor_weights, _get_shifted_views(saliency), strict=True):
            averaged.addcmul_(weights, neighbors)
        saliency = averaged
    return saliency


def align_map_thresholds(saliency: Tensor, target_threshold: float) -> Tensor:
    """Return each map rescaled to [0, 1], then shifted to put its threshold at `target_threshold`.

    A map's threshold is found by k-means with two clusters on the map's values. It is the midpoint
    between the mean of the foreground cluster and the mean of the background cluster.

    Args:
        saliency: The (batch, maps_per_image, height, width) maps.
        target_threshold: The value that separates foreground from background in the result.

    Returns:
        Maps with the shape of `saliency`.
    """
    minimum = saliency.amin(dim=(2, 3), keepdim=True)
    maximum = saliency.amax(dim=(2, 3), keepdim=True)
    saliency = (saliency - minimum) / (maximum - minimum + 1e-6)
    threshold = saliency.mean(dim=(2, 3), keepdim=True)
    for _ in range(_K_MEANS_ITERATIONS):
        foreground_mean = _compute_masked_mean(saliency, saliency > threshold)
        background_mean = _compute_masked_mean(saliency, saliency <= threshold)
        threshold = (foreground_mean + background_mean) / 2
    return saliency - threshold + target_threshold


def _get_shifted_views(maps: Tensor) -> list[Tensor]:
    """Return one shifted view of `maps` for each (y, x) offset in `_NEIGHBOR_OFFSETS`.

    Each view has the (batch, channels, height, width) shape of `maps`. Positions beyond the edge
    of `maps` repeat the edge pixels.
    """
    height, width = maps.shape[2:]
    padding = max(_PAMR_DILATIONS)
    padded = F.pad(maps, (padding,) * 4, mode="replicate")
    return [
        padded.narrow(2, padding + y, height).narrow(3, padding + x, width)
        for y, x in _NEIGHBOR_OFFSETS
    ]


def _compute_masked_mean(maps: Tensor, mask: Tensor) -> Tensor:
    """Return each map's mean over the pixels where `mask` is True, or 0 if no pixel is True."""
    pixel_count = mask.sum(dim=(2, 3), keepdim=True).clamp(min=1)
    return (maps * mask).sum(dim=(2, 3), keepdim=True) / pixel_count
