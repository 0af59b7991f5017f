"""Refinement of noisy labels with the predictions of a model that was trained on them.

A model does not fit the label errors of individual images, so its predictions are better than its
labels. The predictions are filtered to be consistent with the image, sharpened, and used as the
next labels, as in DeepUSPS (Nguyen et al., NeurIPS 2019). No ground-truth mask is needed.

Each image has several labels: one saliency map from each classical detector.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from salprep.detectors.learned.map_filters import (
    align_map_thresholds,
    apply_pamr,
    propagate_by_affinity,
)
from salprep.detectors.learned.refinement_head import RefinementHead
from salprep.runtime.device import select_device
from salprep.runtime.progress import track_progress

_CPU_FILTER_BATCH_SIZE = 4  # Small enough for the intermediate tensors to stay in the CPU cache.
_GPU_FILTER_BATCH_SIZE = 64
_POOLING_BATCH_SIZE = 256  # Limits the memory for the float32 copy of the labels.
_PREVIOUS_LABEL_WEIGHT = 0.25
# Maps are sharpened with a sigmoid that has this midpoint and slope.
_SHARPENING_THRESHOLD = 0.53
_SHARPENING_SLOPE = 24


class LabelRefiner:
    """Refines the noisy labels of a fixed set of images.

    Args:
        images: The (count, 3, height, width) uint8 images.
        features: The (count, grid_height, grid_width, channels) patch features of `images`, on
            the device of `images`. All labels must be on that device too.
    """

    def __init__(self, images: Tensor, features: Tensor) -> None:
        self.images = images
        self.features = features
        self.device = select_device()

    def refine_with_head(self, labels: Tensor, round_count: int) -> Tensor:
        """Train a `RefinementHead` to predict `labels`, and return its filtered predictions.

        The head is a small network on the patch features, so a round takes only seconds.

        Args:
            labels: The (count, labels_per_image, size, size) uint8 labels.
            round_count: The number of rounds, at least 1. Each round trains the head on the
                previous round's output.

        Returns:
            New labels with the shape and dtype of `labels`.
        """
        _, labels_per_image, full_size, _ = labels.shape
        head = RefinementHead(self.features.shape[3], labels_per_image).to(self.device)

        def predict_saliency(batch_slice: slice, output_size: int) -> Tensor:
            return head(self.features[batch_slice].to(self.device).float(), output_size).sigmoid()

        # Only the last round's output needs fine edges, so earlier rounds halve the resolution.
        labels = _halve_resolution(labels)
        for round_index in range(round_count):
            head.fit(self.features, labels)
            output_size = full_size if round_index == round_count - 1 else full_size // 2
            # Only the first round is aligned, because it trains on the classical detectors'
            # maps, whose threshold between foreground and background varies from image to image.
            labels = self._compute_labels(
                partial(predict_saliency, output_size=output_size),
                align_thresholds=round_index == 0,
            )
        return labels

    def refine_with_predictions(self, labels: Tensor, saliency: Tensor) -> Tensor:
        """Blend `labels` with the network's predicted `saliency`, and return the filtered result.

        `labels` has the weight `_PREVIOUS_LABEL_WEIGHT` in the blend, so that an image's labels
        still differ from one another where the network is uncertain.

        Args:
            labels: The (count, labels_per_image, size, size) uint8 labels.
            saliency: The (count, 1, size, size) predictions, from 0 to 1.

        Returns:
            New labels with the shape and dtype of `labels`.
        """

        def blend_with_labels(batch_slice: slice) -> Tensor:
            return saliency[batch_slice].lerp(labels[batch_slice] / 255, _PREVIOUS_LABEL_WEIGHT)

        return self._compute_labels(blend_with_labels, align_thresholds=False)

    @torch.no_grad()
    def _compute_labels(
        self, get_saliency: Callable[[slice], Tensor], align_thresholds: bool
    ) -> Tensor:
        """Filter and sharpen the maps of all images, and return them as uint8 labels.

        Args:
            get_saliency: A function that takes a slice of image indices, and returns the
                (batch, labels_per_image, size, size) maps of those images.
            align_thresholds: Whether to shift each map before sharpening, so that its threshold
                between foreground and background equals `_SHARPENING_THRESHOLD`.
        """
        label_batches = []
        is_on_gpu = self.device.type == "cuda"
        batch_size = _GPU_FILTER_BATCH_SIZE if is_on_gpu else _CPU_FILTER_BATCH_SIZE
        batch_starts = range(0, len(self.images), batch_size)
        for start in track_progress("refine", len(batch_starts), batch_starts):
            batch_slice = slice(start, start + batch_size)
            features = self.features[batch_slice].to(self.device).float()
            images = self.images[batch_slice].to(self.device) / 255
            saliency = propagate_by_affinity(get_saliency(batch_slice).to(self.device), features)
            saliency = apply_pamr(saliency, F.adaptive_avg_pool2d(images, saliency.shape[2]))
            if align_thresholds:
                saliency = align_map_thresholds(saliency, _SHARPENING_THRESHOLD)
            sharpened = (_SHARPENING_SLOPE * (saliency - _SHARPENING_THRESHOLD)).sigmoid()
            label_batches.append((255 * sharpened).round().byte())
        return torch.cat(label_batches).to(self.images.device)


def _halve_resolution(labels: Tensor) -> Tensor:
    """Return the uint8 `labels` at half the height and width, by averaging blocks of 2×2 pixels."""
    batches = labels.split(_POOLING_BATCH_SIZE)
    return torch.cat([F.avg_pool2d(batch.float(), 2).round().byte() for batch in batches])
