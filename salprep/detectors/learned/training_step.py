"""One training step of a saliency network: augmentation, the loss and the update."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from salprep.detectors.learned.augmentation import (
    apply_affine_transforms,
    augment_strongly,
    jitter_colors,
    resize_with_random_blur,
    sample_affine_transforms,
)
from salprep.detectors.learned.distillation import Distillation, record_backbone_levels
from salprep.detectors.learned.network import SaliencyNetwork
from salprep.detectors.learned.supervision import LossFunction
from salprep.learning.cuda_graph import CudaGraphStep
from salprep.learning.optimizer import Optimizer


class TrainingStep:
    """Updates `network` with `optimizer` on one batch per call.

    Args:
        network: The network to train.
        optimizer: The optimizer of `network`, and of the projections of `distillation`.
        loss_function: The loss of a pass's logits against the augmented targets.
        distillation: The teacher's targets and loss, or None to train without a teacher. With a
            teacher, the second half of each batch is augmented strongly, and learns only from the
            teacher.
    """

    def __init__(
        self,
        network: SaliencyNetwork,
        optimizer: Optimizer,
        loss_function: LossFunction,
        distillation: Distillation | None,
    ) -> None:
        self.network = network
        self.distillation = distillation
        self._update_weights: Callable[..., Tensor] = partial(
            _update_weights, network, optimizer, loss_function, distillation
        )
        if network.device.type == "cuda":
            self._update_weights = CudaGraphStep(self._update_weights)

    def __call__(self, inputs: Tensor, targets: Tensor, input_size: int) -> Tensor:
        """Augment one batch, update the network, and return the loss.

        Args:
            inputs: The (batch, in_channels, size, size) uint8 inputs, on any device.
            targets: The (batch, channels, height, width) float targets, on any device.
            input_size: The side length at which the network processes the batch, in pixels.
        """
        device = self.network.device
        images = inputs.to(device) / 255
        labeled_count = len(images) - len(images) // 2 if self.distillation else len(images)
        labeled_images, unlabeled_images = images[:labeled_count], images[labeled_count:]
        transforms = sample_affine_transforms(labeled_count, device)
        images = apply_affine_transforms(labeled_images, transforms, self.network.size)
        if len(unlabeled_images) > 0:
            images = torch.cat([images, augment_strongly(unlabeled_images)])
        images[:, :3] = jitter_colors(images[:, :3])  # Only the first three channels are colours.

        # The teacher gets the images at full resolution, whatever `input_size` is.
        teacher_targets = self.distillation.predict_targets(images) if self.distillation else ()
        if input_size < self.network.size:
            images = resize_with_random_blur(images, input_size)
        targets = targets[:labeled_count].to(device)
        return self._update_weights(images, targets, transforms, *teacher_targets)


def _update_weights(
    network: SaliencyNetwork,
    optimizer: Optimizer,
    loss_function: LossFunction,
    distillation: Distillation | None,
    images: Tensor,
    targets: Tensor,
    transforms: Tensor,
    *teacher_targets: Tensor,
) -> Tensor:
    """Update `network` on augmented `images` without a device synchronization. Return the loss.

    `TrainingStep` describes the first four arguments.

    Args:
        images: The (batch, in_channels, size, size) augmented inputs, from 0 to 1.
        targets: The targets of the first `len(targets)` images, before augmentation.
        transforms: The affine transforms that were applied to those images.
        *teacher_targets: The result of `distillation.predict_targets`, if there is a teacher.
    """
    with record_backbone_levels(network) as levels:
        pass_logits = network(images)
    pass_losses = []
    for logits in pass_logits:
        pass_targets = apply_affine_transforms(targets, transforms, logits.shape[2])
        pass_losses.append(loss_function(logits[: len(targets)], pass_targets))
    labeled_fraction = len(targets) / len(images)
    loss = labeled_fraction * torch.stack(pass_losses).sum()
    if distillation:
        loss = loss + distillation.compute_loss(pass_logits, levels, *teacher_targets)
    optimizer.backward_and_step(loss)
    return loss.detach()
