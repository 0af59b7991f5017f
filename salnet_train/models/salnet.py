"""The trainable model: FEMN, hallucination and a head. The baselines use it too."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from salnet_train.backends.base import Backend, set_backend
from salnet_train.config.method import Method
from salnet_train.config.recipe import ModelOptions
from salnet_train.models.class_prototypes import PrototypeScorer, compute_class_prototypes
from salnet_train.models.components import create_head
from salnet_train.models.femn import Crops, Femn
from salnet_train.models.hallucination import Hallucination
from salnet_train.models.interface import Features, FewShotModel
from salprep.errors import InputError

HEAD_MAP_AREA = 31**2  # The area of the largest map that SimNet stores for one pair.


class BatchLimits(NamedTuple):
    """The sizes of inference batches."""

    pixel_count: int  # The total area of the images that FEMN encodes at once.
    pair_count: int  # The number of query-prototype pairs that the head scores at once.


CPU_BATCH_LIMITS = BatchLimits(32 * 84**2, 125)  # Batches of this size fit in a CPU's cache.
GPU_BATCH_LIMITS = BatchLimits(512 * 84**2, 1125)  # Batches of this size take about 2 GB.


class EpisodeOutput(NamedTuple):
    """The outputs of one training episode."""

    logits: Tensor  # (queries, way), or (queries, way × shot) with `score_each_pair`.
    real_pairs: Tensor | None  # The support images' mixed maps. Never None if beta > 0.


class SalNet(FewShotModel):
    """SalNet, its ablations and the baselines that train from scratch.

    `forward` is for training. It uses the same components as the `FewShotModel` methods, but does
    not compute the query features of support images, which would change the batch statistics.
    """

    max_validation_examples = 40  # The head takes longer to score a photo than FEMN to encode it.

    def __init__(self, method: Method, backend: Backend, options: ModelOptions) -> None:
        super().__init__(method, backend, options)
        self.femn = Femn(method.architecture, backend, options.mirrors)
        self.head = create_head(method.head_name, self.femn.pooling.descriptor_shape)
        self.hallucination = Hallucination(
            self.femn, method, options.pool_each_pair, self.head.accepts_summed_prototypes
        )
        set_backend(self, backend)

    def forward(self, support: Crops, query: Crops, way: int) -> EpisodeOutput:
        """Run one episode. `support` holds the same number of images for each class, in order."""
        encoded = self.femn.encode_crops(support)
        episode_shape = 1, way, len(encoded.foregrounds) // way
        prototypes, real_pairs = self.hallucination.compute_prototypes(
            encoded.foregrounds.unflatten(0, episode_shape),
            encoded.candidate_backgrounds.unflatten(1, episode_shape),
        )
        if real_pairs is None and self.method.beta:
            real_pairs = self.femn.mixer(encoded.summed_maps)
        query_descriptors = self.femn.pooling(self.femn(query))
        return EpisodeOutput(self._apply_head(prototypes, query_descriptors[None])[0], real_pairs)

    def extract_features(
        self, images: Tensor, masks: Tensor, photo_shapes: Tensor | None = None
    ) -> Features:
        """Encode `images`, after splitting them into foregrounds and backgrounds by `masks`.

        An image's support features stack its foreground map and its candidate background maps.
        Its query features are its pooled descriptor. `photo_shapes` is ignored, because the model
        was trained on stretched images.
        """
        foregrounds = (images * (masks[..., :1] / 255)).round()  # A store rounds in the same way.
        crops = self.femn.standardize_crops(foregrounds, images - foregrounds, masks)
        encoded = self.femn.encode_crops(crops)
        return Features(
            support=torch.stack([encoded.foregrounds, *encoded.candidate_backgrounds], 1),
            query=self.femn.pooling(self.femn.mixer(encoded.summed_maps)),
        )

    def process_support_set(self, support_features: Tensor) -> Tensor:
        """Return (episodes, way, k, ...) prototypes. k is `shot` with `score_each_pair`, else 1."""
        foregrounds = support_features[:, :, :, 0].contiguous()
        backgrounds = support_features[:, :, :, 1:].movedim(3, 0).contiguous()
        prototypes = self.hallucination.compute_prototypes(foregrounds, backgrounds).prototypes
        return prototypes.unflatten(1, (foregrounds.shape[1], -1))

    def compute_logits(self, prototypes: Tensor, query_features: Tensor) -> Tensor:
        """Return (episodes, queries, way) logits, averaged over each class's k `prototypes`."""
        way = prototypes.shape[1]
        prototypes = prototypes.flatten(1, 2)
        # Chunks would change the batch statistics, and would fix the query count of an export.
        if self.training or torch.compiler.is_exporting():
            return average_logits_per_class(self._apply_head(prototypes, query_features), way)

        max_pair_count = _get_batch_limits(prototypes.device).pair_count
        prototype_chunks = prototypes.split(max_pair_count, 1)
        logits = [
            torch.cat([self._apply_head(chunk, queries) for chunk in prototype_chunks], 2)
            for queries in query_features.split(max(1, max_pair_count // prototypes.shape[1]), 1)
        ]
        return average_logits_per_class(torch.cat(logits, 1), way)

    def fit_scorer(
        self, support_features: Tensor, class_indices: Tensor, unlabelled: Tensor | None = None
    ) -> nn.Module:
        """Return a module that scores queries against the prototypes of `support_features`."""
        support_features = support_features.to(self.backend.dtype)
        prototypes, prototype_classes = compute_class_prototypes(
            self.hallucination, support_features, class_indices, self.options.shot
        )
        return PrototypeScorer(self, prototypes, prototype_classes)

    def compute_embeddings(self, query_features: Tensor) -> Tensor:
        """Return unit vectors whose dot products are the descriptors' Pearson correlations.

        Second-order descriptors have a large common mean, which would make the cosines high even
        for unrelated images.
        """
        descriptors = query_features.flatten(1).float()
        return super().compute_embeddings(descriptors - descriptors.mean(1, keepdim=True))

    def get_stored_modules(self) -> dict[str, nn.Module]:
        return {"femn": self.femn, "simnet": self.head}  # The format calls every head "simnet".

    def get_image_batch_size(self, image_size: int, device: torch.device) -> int:
        return max(1, _get_batch_limits(device).pixel_count // image_size**2)

    def get_episode_batch_size(
        self, support_shape: Sequence[int], query_count: int, device: torch.device
    ) -> int:
        """Return how many episodes fit in the pair limit of `device`, but at least 1."""
        way, shot, _, *map_size, _ = support_shape
        # The mixer's memory use is expressed as the equivalent number of pairs in the head.
        mixer_pair_count = (way * shot) ** 2 * math.prod(map_size) // HEAD_MAP_AREA
        pair_count = max(way * query_count, mixer_pair_count)
        return max(1, _get_batch_limits(device).pair_count // pair_count)

    def copy_with_batch_statistics(self) -> Self:
        """Return a deep copy whose normalisation layers use the statistics of each batch."""
        model = deepcopy(self).train()
        # FEMN itself stays in evaluation mode so that it still encodes the horizontal flips. Unlike
        # `eval()`, this assignment leaves its normalisation layers in training mode.
        model.femn.training = False
        return model

    def _apply_head(self, prototypes: Tensor, queries: Tensor) -> Tensor:
        """Return the head's logits, and raise InputError if a user's head gives the wrong shape."""
        logits = self.head(prototypes, queries)
        expected_shape = *queries.shape[:2], prototypes.shape[1]
        if logits.shape != expected_shape:
            raise InputError(
                f"head={self.method.head_name} must return logits of shape (episodes, queries, "
                f"way) = {expected_shape}, but it returned {tuple(logits.shape)}."
            )
        return logits


def average_logits_per_class(logits: Tensor, way: int) -> Tensor:
    """Average (..., way × k) `logits` over the k prototypes of each class, giving (..., way)."""
    return logits.unflatten(-1, (way, -1)).mean(-1)


def _get_batch_limits(device: torch.device) -> BatchLimits:
    return CPU_BATCH_LIMITS if device.type == "cpu" else GPU_BATCH_LIMITS
