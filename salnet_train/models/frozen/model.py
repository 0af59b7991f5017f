"""`FrozenEncoderModel`, which joins a pre-trained encoder, the descriptors and the discriminant."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.config.recipe import ModelOptions
from salnet_train.models.frozen.descriptors import get_pooled_embeddings
from salnet_train.models.frozen.discriminant import Discriminant
from salnet_train.models.interface import Features, FewShotModel, InputSizes
from salprep.detectors.learned.input_sizes import MAX_UPSCALED_SIZE, UPSCALE_FACTOR
from salprep.learning.hub import DownloadError
from salprep.learning.timm_sources import ModelHashes, hash_model_files

# Photos are read at this multiple of `encoder_size`, so that a small object keeps its detail.
IMAGE_SIZE_FACTOR = 2


class FrozenEncoderModel(FewShotModel):
    """Encodes the salient region of each image, and fits a discriminant to the support set.

    Attributes:
        encoder: A `PretrainedEncoder`, or None until `load_pretrained_weights` is called.
    """

    supports_unlabelled = True

    def __init__(self, method: Method, backend: Backend, options: ModelOptions) -> None:
        super().__init__(method, backend, options)
        self.encoder: nn.Module | None = None

    def load_pretrained_weights(self) -> None:
        """Create `encoder` on the CPU, unless it exists. `PretrainedEncoder` lists the errors."""
        if self.encoder is None:
            # The import is deferred, because timm takes seconds to import.
            from salnet_train.models.frozen.pretrained import PretrainedEncoder

            with _suggest_offline_model():
                self.encoder = PretrainedEncoder(self.method, self.backend.dtype)

    def hash_weights(self) -> str:
        """Return a hash of the encoder's weights file, without loading the encoder."""
        return self._file_hashes.weights

    def get_settings(self) -> dict[str, Any]:
        """Return the base settings and a hash of config.json, which configures the encoder."""
        return super().get_settings() | {"encoder_config": self._file_hashes.config}

    def get_input_sizes(self, training_size: int | None) -> InputSizes:
        """Return sizes that depend only on `encoder_size`, because nothing was trained."""
        size = self.method.encoder_size
        # A learned detector enlarges a small image by UPSCALE_FACTOR. The image is first reduced by
        # that factor, so that a smaller `encoder_size` also speeds up detection.
        mask_size = size if size >= MAX_UPSCALED_SIZE else round(size / UPSCALE_FACTOR)
        return InputSizes(image=IMAGE_SIZE_FACTOR * size, mask=mask_size, nominal=size)

    def extract_features(
        self, images: Tensor, masks: Tensor, photo_shapes: Tensor | None = None
    ) -> Features:
        """Return each image's descriptor as both its support features and its query features."""
        if photo_shapes is None:
            photo_shapes = torch.full(
                (images.shape[0], 2), float(images.shape[1]), device=images.device
            )
        if not self.method.segmented:
            masks = torch.zeros_like(masks)
        assert self.encoder is not None, "Call load_pretrained_weights first."
        image_size = IMAGE_SIZE_FACTOR * self.method.encoder_size
        descriptors = self.encoder(images, masks[..., 0], photo_shapes, image_size)
        return Features(support=descriptors, query=descriptors)

    def process_support_set(self, support_features: Tensor) -> Tensor:
        """Return `support_features`, because the discriminant needs all examples of an episode."""
        return support_features

    def compute_logits(self, prototypes: Tensor, query_features: Tensor) -> Tensor:
        """Fit a discriminant to each episode, and return its (episodes, queries, way) logits."""
        episode_count, way, shot = prototypes.shape[:3]
        memberships = torch.eye(way, device=prototypes.device).repeat_interleave(shot, 0)
        logits = []
        for index in range(episode_count):
            examples = prototypes[index].flatten(0, 1)
            discriminant = Discriminant(examples, memberships, self.method.foreground)
            logits.append(discriminant(query_features[index]))
        return torch.stack(logits)

    def fit_scorer(
        self, support_features: Tensor, class_indices: Tensor, unlabelled: Tensor | None = None
    ) -> nn.Module:
        """Return the discriminant for `support_features` and `unlabelled`."""
        memberships = F.one_hot(class_indices).float()
        return Discriminant(support_features, memberships, self.method.foreground, unlabelled)

    def compute_embeddings(self, query_features: Tensor) -> Tensor:
        """Return the encoder's pooled embeddings, at unit length."""
        return F.normalize(get_pooled_embeddings(query_features))

    @cached_property
    def _file_hashes(self) -> ModelHashes:
        with _suggest_offline_model():
            return hash_model_files(self.method.encoder)


@contextmanager
def _suggest_offline_model() -> Iterator[None]:
    """Add the name of the bundled model to a DownloadError from the `with` block."""
    try:
        yield
    except DownloadError as error:
        raise DownloadError(
            f"{error}\nTo work offline, use the bundled model with --model mini."
        ) from None
