"""The targets and the loss with which a saliency network is trained."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from salprep.detectors.learned.losses import (
    compute_mask_loss,
    compute_noise_model_loss,
    compute_residual_variance,
)
from salprep.detectors.learned.network import SaliencyNetwork
from salprep.detectors.learned.refinement import LabelRefiner
from salprep.learning.checkpoint import TensorDict

# A function from the logits and the augmented targets of a batch to the scalar loss.
type LossFunction = Callable[[Tensor, Tensor], Tensor]

_MAX_ROUND_COUNT = 4
_VARIANCE_BATCH_SIZE = 256  # Limits the memory for the float32 copy of the labels.


class Supervision(ABC):
    """The targets of the training images, and the loss function that compares logits with them.

    Attributes:
        state: The tensors that change during training, which checkpoints save and restore.
    """

    def __init__(self) -> None:
        self.state = TensorDict()

    def begin_epoch(self, epoch: int, network: SaliencyNetwork, inputs: Tensor) -> None:  # noqa: B027
        """Prepare the targets for the epoch with the index `epoch`. By default, do nothing.

        Args:
            epoch: The index of the epoch, from 0.
            network: The network in its current state.
            inputs: The (count, in_channels, size, size) uint8 inputs of all training images.
        """

    @abstractmethod
    def get_targets(self, indices: Tensor) -> Tensor:
        """Return the (batch, channels, height, width) float targets of the images at `indices`."""

    @abstractmethod
    def select_loss_function(self, epoch: int) -> LossFunction:
        """Return the loss function of the epoch with the index `epoch`."""


class MaskSupervision(Supervision):
    """Supervision by ground-truth masks. `masks` is a (count, 1, height, width) uint8 tensor."""

    def __init__(self, masks: Tensor) -> None:
        super().__init__()
        self.masks = masks

    def get_targets(self, indices: Tensor) -> Tensor:
        """Return the masks of the images at `indices`, with values from 0 to 1."""
        return self.masks.index_select(0, indices) / 255

    def select_loss_function(self, epoch: int) -> LossFunction:
        """Return `compute_mask_loss`, which is the loss function of every epoch."""
        return compute_mask_loss


class NoisyLabelSupervision(Supervision):
    """MNL's supervision by several noisy labels per image, with a noise variance per pixel.

    The epochs are divided into up to four rounds. Before every round but the first, the network's
    predictions update the variances and refine the labels. The variance is the last channel of the
    targets, so that augmentation transforms the variance together with the labels.

    Args:
        epoch_count: The total number of epochs.
        variance_step: The fraction by which an update moves each variance towards the variance of
            the labels about the prediction. The value 0 disables the noise model.
        refiner: The object that refines the labels, or None to keep the labels fixed.
    """

    def __init__(
        self, epoch_count: int, variance_step: float, refiner: LabelRefiner | None
    ) -> None:
        super().__init__()
        self.variance_step = variance_step
        self.refiner = refiner
        rounds = np.array_split(range(epoch_count), min(epoch_count, _MAX_ROUND_COUNT))
        self._first_round_epoch_count = len(rounds[0])
        self._update_epochs = [round_epochs[0] for round_epochs in rounds[1:]]

    def set_initial_labels(self, labels: Tensor) -> None:
        """Store the (count, labels_per_image, size, size) uint8 `labels`, with variances of 0."""
        self.state["labels"] = labels
        self.state["variance"] = torch.zeros(
            len(labels), 1, *labels.shape[2:], device=labels.device
        )

    def begin_epoch(self, epoch: int, network: SaliencyNetwork, inputs: Tensor) -> None:
        """Update the variances and the labels if `epoch` starts a round other than the first.

        The update uses the predictions of `network` for `inputs`, which are all training images.
        """
        for name, tensor in self.state.items():  # A checkpoint restores the tensors on the CPU.
            self.state[name] = tensor.to(inputs.device)
        has_fixed_targets = self.refiner is None and self.variance_step == 0
        if has_fixed_targets or epoch not in self._update_epochs:
            return
        labels, variance = self.state["labels"], self.state["variance"]
        saliency = network.predict_saliency(inputs, labels.shape[2], calibrate=False)
        for indices in torch.arange(len(labels), device=labels.device).split(_VARIANCE_BATCH_SIZE):
            residual_variance = compute_residual_variance(labels[indices] / 255, saliency[indices])
            variance[indices] += self.variance_step * (residual_variance - variance[indices])
        if self.refiner is not None:
            self.state["labels"] = self.refiner.refine_with_predictions(labels, saliency)

    def get_targets(self, indices: Tensor) -> Tensor:
        """Return the labels of the images at `indices`, with the variance as an extra channel."""
        labels, variance = self.state["labels"][indices] / 255, self.state["variance"][indices]
        return torch.cat([labels, variance], dim=1)

    def select_loss_function(self, epoch: int) -> LossFunction:
        """Return the noise model's loss after the first round, unless `variance_step` is 0.

        In the first round, all variances are 0, so the mask loss against the mean label is used.
        """
        if self.variance_step > 0 and epoch >= self._first_round_epoch_count:
            return _compute_noisy_label_loss
        return _compute_mean_label_loss


def _compute_noisy_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the noise model's loss. The channels of `targets` are the labels and the variance."""
    return compute_noise_model_loss(logits, targets[:, :-1].clamp(0, 1), targets[:, -1:])


def _compute_mean_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mask loss against the mean of the labels, which are `targets[:, :-1]`."""
    # The cross-entropy against the mean label equals the mean cross-entropy over the labels.
    return compute_mask_loss(logits, targets[:, :-1].clamp(0, 1).mean(dim=1, keepdim=True))
