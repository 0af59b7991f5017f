"""One step of episodic training, from reading an episode to updating the weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.config.run import EpisodicRunConfig
from salnet_train.data.reader import Batch, StoreReader
from salnet_train.models.femn import Femn
from salnet_train.models.salnet import SalNet, average_logits_per_class
from salnet_train.training.capture import capture_step
from salnet_train.training.optimizer import create_optimizer


class EpisodeStep:
    """A callable that trains on the episode of a given index and returns its loss.

    Args:
        model: The model to train, on the reader's device.
        reader: The reader of the training subset.
        config: The run's settings.
        teacher: The frozen FEMN whose maps TriR (Eq. 7) imitates, or None to disable TriR.
    """

    def __init__(
        self, model: SalNet, reader: StoreReader, config: EpisodicRunConfig, teacher: Femn | None
    ) -> None:
        self.model = model
        self.reader = reader
        self.config = config
        self.teacher = teacher.eval().requires_grad_(False) if teacher else None
        query_count = config.episodic.queries
        self.sampler = reader.create_sampler(
            config.way, config.shot, query_count, config.seed, config.mixed_crops
        )
        lr_scales: dict[nn.Module, float] = dict.fromkeys(
            model.femn.children(), config.episodic.femn_rate
        )
        self.optimizer = create_optimizer(lr_scales | {model.head: 1}, config.episodic)
        self._targets = torch.eye(config.way).repeat_interleave(query_count, 0).to(reader.device)
        self._update = capture_step(self._update_weights, model.backend, model.method)

    def __call__(self, step: int) -> Tensor:
        """Train on the episode with the index `step`, and return the loss."""
        self.optimizer.set_step(step)
        return self._update(*self.read_inputs(step))

    def read_inputs(self, step: int) -> tuple[Tensor, ...]:
        """Return the tensors of the support `Batch` and then of the query `Batch` for `step`."""
        episode = self.sampler.sample_episodes(1, step)
        return *self.reader.read_batch(episode.support), *self.reader.read_batch(episode.query)

    def compute_loss(self, support: Batch, query: Batch) -> Tensor:
        """Return the loss of one episode, whose `support` and `query` are grouped by class."""
        femn, way = self.model.femn, self.config.way
        logits, real_pairs = self.model(
            femn.standardize_crops(*support),
            femn.standardize_crops(*query.drop_dilated_masks()),
            way,
        )
        if self.config.episodic.loss == "squared_error":
            targets = self._targets.repeat_interleave(logits.shape[1] // way, 1)
            loss = F.mse_loss(self.model.head.convert_to_scores(logits), targets)  # Eq. 6
        else:
            loss = F.cross_entropy(average_logits_per_class(logits, way), self._targets)
        if self.teacher:
            teacher_maps = self.teacher(
                self.teacher.standardize_crops(*support.drop_dilated_masks())
            )
            trir_loss = F.mse_loss(real_pairs.float(), teacher_maps.float())  # Eq. 7
            loss = loss + self.model.method.beta * trir_loss
        return loss

    def _update_weights(self, *tensors: Tensor) -> Tensor:
        """Run one optimizer step on `tensors`, the result of `read_inputs`, and return the loss.

        The two batches are passed as separate tensors, because a CUDA graph accepts only tensors.
        """
        field_count = len(Batch._fields)
        loss = self.compute_loss(Batch(*tensors[:field_count]), Batch(*tensors[field_count:]))
        self.optimizer.backward_and_step(loss)
        return loss.detach()
