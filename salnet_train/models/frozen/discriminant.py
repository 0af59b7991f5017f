"""The head of a frozen encoder: a linear discriminant that is fitted in closed form.

An image's vector is its pooled embedding, followed by its part similarities to some of the
examples, which are called landmarks. The discriminant compares this vector with each class's mean,
after it suppresses two kinds of variation. The first is the variation within each class. The second
is the variation that the examples' backgrounds would add to any foreground, so suppressing it is
background hallucination in closed form.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.models.frozen.descriptors import (
    compute_part_similarities,
    get_backgrounds,
    get_parts,
    get_pooled_embeddings,
)
from salnet_train.models.frozen.linear_algebra import make_positive_definite, solve_linear_system

MAX_LANDMARKS = 384  # This bounds the time to score a query, whatever the number of examples.
WITHIN_CLASS_STRENGTH = 12.0
HALLUCINATION_STRENGTH = 50.0
LOGIT_SCALE = 14.0  # The logit of a class mean for its own class, averaged over classes.

UNLABELLED_STEPS = 6
UNLABELLED_WITHIN_CLASS_STRENGTH = 1.0
UNLABELLED_LOGIT_SCALE = 0.8  # The factor for the logits that assign the unlabelled photos.
# The estimated class frequencies are raised to this power. With 0, an absent class is assigned
# photos of other classes. With 1, errors in the estimate reinforce themselves.
FREQUENCY_EXPONENT = 0.6
FREQUENCY_STEPS = 3

_MIN_DIAGONAL_SHIFT = 0.05
_CHUNK_SIZE = 256  # The number of images whose part similarities are computed at once.


class Discriminant(nn.Module):
    """Converts descriptors to (n, classes) logits. The constructor fits it to the examples.

    Args:
        examples: The descriptors of the examples.
        memberships: (examples, classes): 1 for each example's class, and 0 for the other classes.
        part_weight: The weight of the part similarity, relative to the similarity of the pooled
            embeddings. With 0, neither the parts nor the backgrounds are used.
        unlabelled: The descriptors of unlabelled photos, each of which belongs to some class.
    """

    landmarks: Tensor
    center: Tensor
    weights: Tensor

    def __init__(
        self,
        examples: Tensor,
        memberships: Tensor,
        part_weight: float,
        unlabelled: Tensor | None = None,
    ) -> None:
        super().__init__()
        self._part_weight = part_weight
        self.register_buffer("landmarks", get_parts(_select_landmarks(examples, memberships)))
        self.register_buffer("center", None)
        self.register_buffer("weights", None)

        vectors = self._compute_vectors_in_chunks(examples)
        class_sizes = memberships.sum(0)
        class_means = memberships.T @ vectors / class_sizes[:, None]
        covariance = self._compute_prior_covariance(examples)
        covariance += WITHIN_CLASS_STRENGTH * _compute_scatter(vectors, memberships, class_means)
        # A class that is much smaller than the others does not move the centre, so adding such a
        # class hardly changes the decisions between the other classes.
        is_typical = class_sizes > class_sizes.sort().values[(len(class_sizes) - 1) // 2] / 2
        center_weights = is_typical / is_typical.sum()
        self._fit_weights(class_means, center_weights @ class_means, covariance)
        if unlabelled is not None and len(unlabelled):
            self._refine_weights(vectors, memberships, unlabelled, covariance)

    def forward(self, descriptors: Tensor) -> Tensor:
        """Return the (n, classes) logits of n `descriptors`."""
        return (self._compute_vectors(descriptors) - self.center) @ self.weights

    def _compute_vectors(self, descriptors: Tensor) -> Tensor:
        """Return the (n, d + landmarks) vectors of `descriptors`."""
        similarities = compute_part_similarities(get_parts(descriptors), self.landmarks)
        return torch.cat([get_pooled_embeddings(descriptors), self._part_weight * similarities], 1)

    def _compute_vectors_in_chunks(self, descriptors: Tensor) -> Tensor:
        return torch.cat([self._compute_vectors(chunk) for chunk in descriptors.split(_CHUNK_SIZE)])

    def _compute_prior_covariance(self, examples: Tensor) -> Tensor:
        """Return the sum of the regulariser and the covariance that hallucination adds.

        The regulariser of the landmarks' weights is the landmarks' similarity matrix, as in kernel
        ridge regression.
        """
        part_weight = self._part_weight
        similarities = compute_part_similarities(self.landmarks, self.landmarks)
        backgrounds = get_backgrounds(examples)
        pooled_size, landmark_count = backgrounds.shape[1], len(similarities)
        part_regularizer = make_positive_definite(part_weight * similarities, _MIN_DIAGONAL_SHIFT)
        identity = torch.eye(pooled_size, device=examples.device)
        regularizer = F.pad(identity, (0, landmark_count) * 2)
        regularizer = regularizer + F.pad(part_regularizer, (pooled_size, 0) * 2)

        # These are the directions in which an image's vector moves if it gains each background.
        shifts = torch.cat([backgrounds, part_weight * backgrounds @ self.landmarks.sum(1).T], 1)
        strength = HALLUCINATION_STRENGTH if part_weight else 0
        return (1 + part_weight) * regularizer + strength * shifts.T @ shifts

    def _fit_weights(self, class_means: Tensor, center: Tensor, covariance: Tensor) -> None:
        """Set `self.center` and `self.weights`, given the (classes, vector_size) `class_means`."""
        offsets = (class_means - center).T
        directions = solve_linear_system(covariance, offsets)
        # The lower limit applies if all classes have the same examples.
        lengths = (offsets * directions).sum(0).clamp(min=1e-8).sqrt()
        self.center = center
        self.weights = directions * (LOGIT_SCALE / (lengths * lengths.mean()))

    def _refine_weights(
        self, vectors: Tensor, memberships: Tensor, unlabelled: Tensor, covariance: Tensor
    ) -> None:
        """Alternate between assigning `unlabelled` to the classes and fitting the weights again.

        The classes' frequencies among `unlabelled` are estimated too, because they may be unequal.

        Args:
            vectors: The vectors of the examples.
            memberships: The (examples, classes) one-hot labels of the examples.
            unlabelled: The descriptors of the unlabelled photos.
            covariance: The matrix with which the weights were fitted to the examples alone.
        """
        unlabelled_vectors = self._compute_vectors_in_chunks(unlabelled)
        all_vectors = torch.cat([vectors, unlabelled_vectors])
        frequencies = torch.ones_like(memberships[0])
        for _ in range(UNLABELLED_STEPS):
            logits = UNLABELLED_LOGIT_SCALE * (unlabelled_vectors - self.center) @ self.weights
            for _ in range(FREQUENCY_STEPS):
                assignments = (logits + FREQUENCY_EXPONENT * frequencies.log()).softmax(1)
                frequencies = assignments.sum(0) + 1
            all_memberships = torch.cat([memberships, assignments])
            class_means = F.normalize(all_memberships, 1, 0).T @ all_vectors
            scatter = _compute_scatter(unlabelled_vectors, assignments, class_means)
            total_covariance = covariance + UNLABELLED_WITHIN_CLASS_STRENGTH * scatter
            self._fit_weights(class_means, class_means.mean(0), total_covariance)


def _select_landmarks(examples: Tensor, memberships: Tensor) -> Tensor:
    """Return at most MAX_LANDMARKS of `examples`, taking from all classes in turn."""
    if len(examples) <= MAX_LANDMARKS:
        return examples
    ranks_in_class = (memberships.cumsum(0) * memberships).sum(1)
    return examples[ranks_in_class.argsort(stable=True)[:MAX_LANDMARKS]]


def _compute_scatter(vectors: Tensor, memberships: Tensor, class_means: Tensor) -> Tensor:
    """Return the scatter matrix of `vectors` around `class_means`, weighted by `memberships`."""
    # This is the expansion of Σ membership × (vector − mean)(vector − mean)ᵀ. Subtracting the
    # overall mean first reduces cancellation errors.
    center = vectors.mean(0)
    vectors, class_means = vectors - center, class_means - center
    cross_products = (vectors.T @ memberships) @ class_means
    mean_products = class_means.T @ (memberships.sum(0)[:, None] * class_means)
    return vectors.T @ vectors - cross_products - cross_products.T + mean_products
