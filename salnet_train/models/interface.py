"""`FewShotModel`, the interface through which evaluation, prediction and export use a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.backends.base import Backend, BackendModule
from salnet_train.config.method import Method
from salnet_train.config.recipe import ModelOptions
from salprep.errors import InputError
from salprep.learning.weights import hash_tensors

DEFAULT_IMAGE_BATCH_SIZE = 16


class Features(NamedTuple):
    """The features of n images. Each model defines the dimensions after the first."""

    support: Tensor  # (n, ...): each image's features for use as a labelled example.
    query: Tensor  # (n, ...): each image's features for use as a query.


class InputSizes(NamedTuple):
    """The sides of the squares that a photo is resized to, in pixels."""

    image: int  # For the model's image input.
    mask: int  # For the saliency detector, whose map becomes the model's mask input.
    nominal: int  # The side of an image that has as much detail as the model's network can use.


class FewShotModel(BackendModule, ABC):
    """A classifier that learns its classes from a support set, in three steps.

    `extract_features` runs once for each image, so its result can be cached. `process_support_set`
    turns the features of labelled examples into class prototypes. `compute_logits` scores queries
    against the prototypes. For labelling photos, `fit_scorer` replaces the last two steps. The
    other methods have default implementations.

    Args:
        method: The settings of the model.
        backend: The backend to compute with.
        options: The recipe's settings for inference.
    """

    # A classifier's cross-validation labels at most this many examples.
    max_validation_examples: ClassVar[int] = 200
    # Whether `fit_scorer` accepts the argument `unlabelled`.
    supports_unlabelled: ClassVar[bool] = False

    def __init__(self, method: Method, backend: Backend, options: ModelOptions) -> None:
        super().__init__()
        self.method = method
        self.backend = backend
        self.options = options

    @abstractmethod
    def extract_features(
        self, images: Tensor, masks: Tensor, photo_shapes: Tensor | None = None
    ) -> Features:
        """Return the support features and the query features of each of `images`.

        Args:
            images: (n, size, size, 3) uint8 RGB images.
            masks: (n, size, size, 1 + radii) uint8: the soft mask, then any dilated masks.
            photo_shapes: (n, 2) float32: the height and the width of each photo before it was
                resized. The default is the shape of `images`. A model may ignore this argument.
        """

    @abstractmethod
    def process_support_set(self, support_features: Tensor) -> Tensor:
        """Compute class prototypes. Hallucination happens here.

        Args:
            support_features: `Features.support`, arranged as (episodes, way, shot, ...).

        Returns:
            (episodes, way, ...) prototypes.
        """

    @abstractmethod
    def compute_logits(self, prototypes: Tensor, query_features: Tensor) -> Tensor:
        """Score every query against every class of its episode.

        Args:
            prototypes: (episodes, way, ...), the result of `process_support_set`.
            query_features: `Features.query`, arranged as (episodes, queries, ...).

        Returns:
            (episodes, queries, way) logits.
        """

    @abstractmethod
    def fit_scorer(
        self, support_features: Tensor, class_indices: Tensor, unlabelled: Tensor | None = None
    ) -> nn.Module:
        """Learn classes that have any number of examples each.

        Args:
            support_features: (n, ...): `Features.support` of the examples.
            class_indices: (n,): the class of each example. Every class must have an example.
            unlabelled: `Features.query` of photos that belong to the classes, but have no label.
                It is None unless `supports_unlabelled` is true.

        Returns:
            A module that converts (queries, ...) query features to (queries, classes) logits.
        """

    def compute_embeddings(self, query_features: Tensor) -> Tensor:
        """Return (n, d) unit vectors whose dot products measure how similar n images are."""
        return F.normalize(query_features.flatten(1).float())

    def get_input_sizes(self, training_size: int | None) -> InputSizes:
        """Return the sizes for a photo, given the image size of the model's run, if it has one."""
        assert training_size is not None
        return InputSizes(image=training_size, mask=training_size, nominal=training_size)

    def load_pretrained_weights(self) -> None:
        """Load the pre-trained networks that `extract_features` needs, if the model has any."""

    def hash_weights(self) -> str:
        """Return a hash of the weights, which is the same for every backend."""
        return hash_tensors(self.state_dict().values())

    def get_settings(self) -> dict[str, Any]:
        """Return the JSON-serializable values that, with the weights, determine the features."""
        return {"method": self.method.model_dump(), "options": self.options._asdict()}

    def get_stored_modules(self) -> dict[str, nn.Module]:
        """Return the modules that a run's weights file holds, by the prefix of their keys."""
        return {}

    def get_image_batch_size(self, image_size: int, device: torch.device) -> int:
        """Return how many images of `image_size` to pass to `extract_features` on `device`."""
        return DEFAULT_IMAGE_BATCH_SIZE

    def get_episode_batch_size(
        self, support_shape: Sequence[int], query_count: int, device: torch.device
    ) -> int:
        """Return how many episodes to score at once on `device`.

        Args:
            support_shape: The shape of one episode's support features, (way, shot, ...).
            query_count: The total number of queries in one episode.
            device: The device that the model is on.
        """
        return 1

    def copy_with_batch_statistics(self) -> "FewShotModel":
        """Return a copy that normalises each batch by the statistics of that batch.

        Raises:
            InputError: If the model does not support this protocol.
        """
        raise InputError(
            f"network={self.method.network} does not support a protocol with batch statistics. "
            "Use --protocol inductive."
        )


def create_model(
    method: Method, backend: Backend, options: ModelOptions | None = None, *, lazy: bool = False
) -> FewShotModel:
    """Create the model that `method` describes. Its trainable weights are randomly initialised.

    If `lazy` is true, the caller must call `load_pretrained_weights` before `extract_features`.
    """
    model_class = resolve_name(method.network_spec.model_class)
    model = model_class(method, backend, options or ModelOptions())
    if not lazy:
        model.load_pretrained_weights()
    return model
