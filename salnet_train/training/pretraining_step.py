"""One step of pre-training, in which FEMN learns to classify all the training classes."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.config.fields import MIN_IMAGE_SIZE
from salnet_train.config.run import PretrainingRunConfig
from salnet_train.data.augmentation import augment_batch, sample_crop_parameters, split_images
from salnet_train.data.reader import Batch, StoreReader, copy_to_device
from salnet_train.models.femn import Femn
from salnet_train.training.capture import capture_step
from salnet_train.training.optimizer import create_optimizer
from salnet_train.training.pretraining_hallucination import (
    hallucinate_batch,
    order_in_class_pairs,
    sample_background_masks,
    sample_candidate_scores,
)

LOGIT_SCALE = 16


class CosineClassifier(nn.Module):
    """Scores standardised embeddings by their cosine similarity to a learned vector of each class.

    A linear classifier fits the training classes equally well, but the features that it produces
    separate new classes less well.
    """

    def __init__(self, class_count: int, embedding_size: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(embedding_size, affine=False)
        self.weight = nn.Parameter(torch.randn(class_count, embedding_size))

    def forward(self, embeddings: Tensor) -> Tensor:
        """Return the (n, class_count) logits of (n, embedding_size) `embeddings`."""
        return LOGIT_SCALE * F.normalize(self.norm(embeddings)) @ F.normalize(self.weight).T


class PretrainingLoss(nn.Module):
    """The summed cross-entropy of two classifiers that are discarded after pre-training.

    The cosine classifier uses the pooled embedding. The linear one uses the mean of the feature
    map, which makes individual channels discriminative too.
    """

    def __init__(self, class_count: int, embedding_size: int, channel_count: int) -> None:
        super().__init__()
        self.cosine = CosineClassifier(class_count, embedding_size)
        self.linear = nn.Sequential(
            nn.BatchNorm1d(channel_count), nn.Linear(channel_count, class_count)
        )

    def forward(self, embeddings: Tensor, maps: Tensor, targets: Tensor) -> Tensor:
        """Return the loss for (n, d) `embeddings` and (n, z, z, channels) `maps`.

        `targets` holds (n,) class indices, or (n, class_count) probabilities.
        """
        cosine_logits = self.cosine(embeddings)
        linear_logits = self.linear(maps.mean((1, 2), dtype=self.cosine.weight.dtype))
        return F.cross_entropy(cosine_logits, targets) + F.cross_entropy(linear_logits, targets)


class PretrainingStep:
    """A callable that runs the pre-training step of a given index and returns its loss.

    Args:
        femn: The network to train, on the reader's device.
        reader: The reader of the training subset.
        config: The run's settings.
    """

    def __init__(self, femn: Femn, reader: StoreReader, config: PretrainingRunConfig) -> None:
        self.femn = femn
        self.reader = reader
        self.seed = config.seed
        self.config = config.pretraining
        self.hallucination = config.hallucination
        self.batch_size = min(self.config.batch_size, len(reader))
        self.criterion = PretrainingLoss(
            len(reader.classes), femn.pooling.embedding_size, femn.out_channels
        ).to(reader.device)
        self.optimizer = create_optimizer({femn: 1, self.criterion: 1}, self.config)
        self._get_epoch_order = lru_cache(maxsize=1)(self._sample_epoch_order)
        self._image_sides = {
            phase: max(MIN_IMAGE_SIZE, round(phase.scale * reader.metadata.size))
            for phase in self.config.phases
        }
        self._updates = {
            phase: capture_step(
                partial(self._update_weights, side), femn.backend, config.architecture
            )
            for phase, side in self._image_sides.items()
        }

    def __call__(self, step: int) -> Tensor:
        """Train on the batch with the index `step`, and return the loss."""
        self.optimizer.set_step(step)
        return self._updates[self.config.get_phase(step)](*self.read_inputs(step))

    def compute_step_costs(self) -> list[int]:
        """Return the relative duration of every step, which is the area of its images."""
        phases = map(self.config.get_phase, range(self.config.steps))
        return [self._image_sides[phase] ** 2 for phase in phases]

    def read_inputs(self, step: int) -> tuple[Tensor, ...]:
        """Return the labels, the crop parameters and the tensors of the `Batch` for `step`.

        With hallucination, the result ends with the scores of the candidate backgrounds.
        """
        epoch, batch_index = divmod(step, len(self.reader) // self.batch_size)
        start = batch_index * self.batch_size
        indices = self._get_epoch_order(epoch)[start : start + self.batch_size]
        # NumPy ignores a trailing 0 in a seed, so without the + 1, batch 0 would reuse the seed
        # of `_sample_epoch_order`.
        rng = np.random.default_rng((self.seed, epoch, batch_index + 1))
        crop_parameters = sample_crop_parameters(
            rng, len(indices), self.config.get_phase(step).crop
        )
        labels, batch = self.reader.labels[indices], self.reader.read_batch(indices)
        device = self.reader.device
        inputs = copy_to_device(labels, device), copy_to_device(crop_parameters, device)
        if self.hallucination is None:
            return *inputs, *batch
        candidate_scores = sample_candidate_scores(rng, labels, self.hallucination)
        if self.hallucination.dilated:
            batch = sample_background_masks(rng, batch)
        return *inputs, *batch, copy_to_device(candidate_scores, device)

    def _sample_epoch_order(self, epoch: int) -> np.ndarray:
        """Return the indices of all images, in the order in which `epoch` reads them."""
        rng = np.random.default_rng((self.seed, epoch))
        if self.hallucination and self.hallucination.mixing == "intra":
            return order_in_class_pairs(rng, self.reader.labels)
        return rng.permutation(len(self.reader))

    def _update_weights(
        self,
        side: int,
        labels: Tensor,
        crop_parameters: Tensor,
        foregrounds: Tensor,
        backgrounds: Tensor,
        masks: Tensor,
        candidate_scores: Tensor | None = None,
    ) -> Tensor:
        """Run one optimizer step on images resized to `side` pixels, and return the loss.

        The arguments after `side` are the result of `read_inputs`.
        """
        batch = Batch(foregrounds, backgrounds, masks)
        images, masks = augment_batch(batch, crop_parameters, side, self.femn.mean, self.femn.std)
        if self.hallucination and candidate_scores is not None:
            targets = F.one_hot(labels, len(self.reader.classes)).to(images.dtype)
            crops, targets = hallucinate_batch(
                images, masks, targets, candidate_scores, self.hallucination
            )
        else:
            crops, targets = split_images(images, images, masks), labels
        maps = self.femn(crops)
        loss = self.criterion(self.femn.pooling.compute_embeddings(maps), maps, targets)
        self.optimizer.backward_and_step(loss)
        return loss.detach()
