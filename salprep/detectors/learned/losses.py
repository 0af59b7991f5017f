"""The loss functions of the learned detectors."""

import torch
from torch import Tensor
from torch.nn import functional as F

_DIVERGENCE_WEIGHT = 0.01  # λ in the MNL paper.
_MIN_VARIANCE = 1e-6
# Near a probability of 0 or 1, one pixel's gradient would dominate that of the whole batch.
_PROBABILITY_MARGIN = 1e-3


def compute_soft_iou_loss(saliency: Tensor, masks: Tensor) -> Tensor:
    """Compute 1 minus the soft intersection over union, averaged over the images.

    Unlike cross-entropy, this loss gives a small object the same weight as a large one.

    Args:
        saliency: The (batch, 1, height, width) predictions, from 0 to 1.
        masks: The targets, with the shape of `saliency` and values from 0 to 1.
    """
    intersection = (saliency * masks).sum(dim=(2, 3))
    smoothed_intersection = intersection + 1
    smoothed_union = (saliency + masks).sum(dim=(2, 3)) - intersection + 1
    return (1 - smoothed_intersection / smoothed_union).mean()


def compute_mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Return the binary cross-entropy plus the soft IoU loss of `logits` against `masks`."""
    cross_entropy = F.binary_cross_entropy_with_logits(logits, masks)
    return cross_entropy + compute_soft_iou_loss(logits.sigmoid(), masks)


def compute_residual_variance(labels: Tensor, saliency: Tensor) -> Tensor:
    """Compute the variance of each pixel's noisy labels about its predicted saliency.

    The result is the mean of `(labels - saliency) ** 2` over each image's labels. The variance
    about the mean label is not used, because it has no gradient with respect to `saliency`.

    Args:
        labels: The (batch, labels_per_image, height, width) labels, from 0 to 1.
        saliency: The (batch, 1, height, width) predictions, from 0 to 1.

    Returns:
        A (batch, 1, height, width) tensor.
    """
    return (labels - saliency).square().mean(dim=1, keepdim=True)


def compute_noise_model_loss(logits: Tensor, labels: Tensor, variance: Tensor) -> Tensor:
    """Compute MNL's loss, which models each label as the prediction plus Gaussian noise.

    Args:
        logits: The (batch, 1, height, width) predictions.
        labels: The (batch, labels_per_image, height, width) noisy labels, from 0 to 1.
        variance: The (batch, 1, height, width) variance of the noise.

    Returns:
        The sum of the cross-entropy of the noisy predictions, the soft IoU loss against the mean
        label, and the weighted Kullback–Leibler divergence between the noise and the residuals.
    """
    variance = variance.clamp(min=_MIN_VARIANCE)
    saliency = logits.sigmoid()
    noise = variance.sqrt() * torch.randn_like(labels)
    noisy_saliency = (saliency + noise).clamp(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)
    variance_ratio = variance / compute_residual_variance(labels, saliency).clamp(min=_MIN_VARIANCE)
    # The closed form of the Kullback–Leibler divergence between two Gaussians with a mean of 0.
    divergence = (variance_ratio - variance_ratio.log() - 1) / 2
    # Unlike `binary_cross_entropy`, this function propagates NaN instead of raising an error, so
    # that the training loop can report the divergence.
    cross_entropy = F.binary_cross_entropy_with_logits(noisy_saliency.logit(), labels)
    iou_loss = compute_soft_iou_loss(saliency, labels.mean(dim=1, keepdim=True))
    return cross_entropy + iou_loss + _DIVERGENCE_WEIGHT * divergence.mean()
