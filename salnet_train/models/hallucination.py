"""Hallucination: mixing foregrounds with other support images' backgrounds (Section 3.3).

A pair is one foreground mixed with one background. It is a real pair if both come from the same
image. Feature maps have the trailing shape (views × z, z, channels), which is written as `...`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from salnet_train.config.method import Method
from salnet_train.models.custom_hallucination import apply_custom_hallucination
from salnet_train.models.femn import Femn
from salnet_train.models.mixer import MAX_PAIRS_PER_CHUNK, Mixer
from salnet_train.models.pooling import promote_to_float32

# A real pair has the weight 1, so a smaller weight than this is below bfloat16's precision.
NEGLIGIBLE_WEIGHT = 1e-4


class HallucinationResult(NamedTuple):
    """The prototypes of some episodes, and the mixed real pairs, which the TriR loss can reuse."""

    # (episodes, way, *descriptor_shape). With `score_each_pair`, way × shot replaces way.
    prototypes: Tensor
    real_pairs: Tensor | None  # (episodes × way × shot, ...), or None if they were not all mixed.


def compute_similarity_prior(backgrounds: Tensor, alpha: float) -> Tensor:
    """Return the similarity prior of Eq. 9 between all pairs of `backgrounds`.

    The distance of Eq. 8 is taken as a mean over the map. The paper prints a sum, which would make
    every weight 0.

    Args:
        backgrounds: (*batch, n, views × z, z, channels) encoded backgrounds.
        alpha: How quickly the prior falls with distance.

    Returns:
        (*batch, n, n) weights from 0 to 1, with ones on the diagonal.
    """
    vectors = promote_to_float32(backgrounds.flatten(-3))
    vectors = vectors - vectors.mean(-2, keepdim=True)  # Centring reduces cancellation errors.
    products = vectors @ vectors.mT / vectors.shape[-1]
    squared_norms = products.diagonal(0, -2, -1)
    distances = squared_norms[..., None] + squared_norms[..., None, :] - 2 * products
    return 2 * torch.sigmoid(-alpha * distances)


@dataclass(frozen=True)
class Hallucination:
    """Computes class prototypes from encoded support images, as `method` prescribes.

    If `pool_each_pair` is true, a prototype is the weighted mean of its pairs' descriptors.
    Otherwise the pairs' feature maps are combined first, and the result is pooled once.
    """

    femn: Femn
    method: Method
    pool_each_pair: bool
    head_accepts_sums: bool = True  # See `Head.accepts_summed_prototypes`.

    def compute_prototypes(self, foregrounds: Tensor, backgrounds: Tensor) -> HallucinationResult:
        """Mix, weight and pool the support images of some episodes.

        Args:
            foregrounds: (episodes, way, shot, ...) encoded foregrounds.
            backgrounds: (variants, episodes, way, shot, ...) candidate backgrounds.
        """
        if self.method.function:
            return HallucinationResult(
                self._compute_custom_prototypes(foregrounds, backgrounds), None
            )

        episode_count, way, shot, *map_shape = foregrounds.shape
        group_size = self.method.get_mixing_group_size(way, shot)
        prototype_count = episode_count * way * (shot if self.method.score_each_pair else 1)
        foregrounds = foregrounds.reshape(-1, group_size, *map_shape)
        weights = None
        if self.method.segmented:
            backgrounds = backgrounds.reshape(len(backgrounds), -1, group_size, *map_shape)
            backgrounds = backgrounds.transpose(0, 1)  # (groups, variants, group_size, ...)
            if self.method.alpha:
                weights = self.compute_pair_weights(backgrounds).reshape(prototype_count, -1)
            backgrounds = backgrounds.flatten(1, 2)
            if weights is not None and self._should_skip_negligible_pairs(weights):
                prototypes = self._aggregate_sparse_pairs(foregrounds, backgrounds, weights)
                return HallucinationResult(prototypes.unflatten(0, (episode_count, -1)), None)
            assert isinstance(self.femn.mixer, Mixer)
            pairs = self.femn.mixer.mix_pairs(foregrounds, backgrounds)
        else:
            pairs = self.femn.mixer(foregrounds[:, 0])[:, None, None]

        prototypes = self._aggregate_pairs(pairs.reshape(prototype_count, -1, *map_shape), weights)
        real_pairs = None
        if not self.method.dilated:
            real_pairs = pairs.diagonal(0, 1, 2).movedim(-1, 1).flatten(0, 1)
        return HallucinationResult(prototypes.unflatten(0, (episode_count, -1)), real_pairs)

    def compute_prototype(self, mixing_groups: Iterable[Tensor], shot: int) -> Tensor:
        """Return the prototype of a class that has any number of examples, at inference.

        Args:
            mixing_groups: One (n, 1 + variants, ...) tensor of support features for each example.
                It holds the example itself, and then the examples whose backgrounds it uses.
            shot: The number of examples that a prototype is scaled to, if the pairs are summed.
        """
        sums, weight_sums = [], []
        for group in mixing_groups:
            pairs, weights = self._mix_example(group[:, 0], group[:, 1:].transpose(0, 1))
            pair_features = self.femn.pooling(pairs) if self.pool_each_pair else pairs
            sums.append(torch.tensordot(weights, pair_features.float(), 1))
            weight_sums.append(weights.sum())
        divisor = sum(weight_sums) if self._averages_pairs else len(sums) / shot
        total = torch.stack(sums).sum(0) / divisor
        return total if self.pool_each_pair else self.femn.pooling(total)

    def _mix_example(self, foregrounds: Tensor, backgrounds: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mixed pairs of the first example, `foregrounds[0]`, and the pairs' weights.

        Args:
            foregrounds: (n, ...) encoded foregrounds.
            backgrounds: (variants, n, ...) candidate backgrounds.
        """
        if self.method.function:
            episode = foregrounds[:, None], backgrounds.transpose(0, 1)
            pairs = apply_custom_hallucination(self.method.function, self.femn.mixer, *episode)[0]
        elif not self.method.segmented:
            pairs = self.femn.mixer(foregrounds[:1])
        elif not self.method.alpha:
            pairs = self.femn.mixer(foregrounds[:1] + backgrounds.flatten(0, 1))
        else:
            weights = self.compute_pair_weights(backgrounds[None])[0, 0]
            is_relevant = weights >= NEGLIGIBLE_WEIGHT
            return self.femn.mixer(foregrounds[:1] + backgrounds[is_relevant]), weights[is_relevant]
        return pairs, torch.ones(len(pairs), device=pairs.device)

    @property
    def _averages_pairs(self) -> bool:
        """Whether a prototype is the mean of its pairs, as opposed to their sum."""
        can_sum = self.femn.pooling.sums_support_maps and self.head_accepts_sums
        return self.pool_each_pair or not can_sum

    def _compute_custom_prototypes(self, foregrounds: Tensor, backgrounds: Tensor) -> Tensor:
        """Return the prototypes that the user's hallucination function gives for each episode."""
        backgrounds = backgrounds.movedim(0, 2).flatten(2, 3)
        prototypes = []
        for episode in zip(foregrounds, backgrounds, strict=True):
            pairs = apply_custom_hallucination(self.method.function, self.femn.mixer, *episode)
            prototypes.append(self._aggregate_pairs(pairs, None))
        return torch.stack(prototypes)

    def compute_pair_weights(self, backgrounds: Tensor) -> Tensor:
        """Return (groups, n, variants, n) weights for (groups, variants, n, ...) `backgrounds`."""
        prior = compute_similarity_prior(backgrounds, self.method.alpha)
        # The hard prior is Eq. 11, and the soft prior is Eq. 10.
        weights = (prior > self.method.tau).to(prior.dtype) if self.method.tau else prior
        return weights.transpose(1, 2)

    def _should_skip_negligible_pairs(self, weights: Tensor) -> bool:
        """Return whether over half of `weights` are below NEGLIGIBLE_WEIGHT and can be skipped.

        Pairs are skipped only in evaluation mode on a CPU, and never during an export.
        """
        # In training every pair counts in the batch statistics. A GPU would have to synchronise
        # to read the weights, and an exported graph cannot branch on them.
        if self.femn.mixer.training or not weights.is_cpu or torch.compiler.is_exporting():
            return False
        return bool((weights < NEGLIGIBLE_WEIGHT).float().mean() > 0.5)

    def _aggregate_pairs(self, pairs: Tensor, weights: Tensor | None) -> Tensor:
        """Combine and pool the n mixed pairs of each prototype into one descriptor.

        Args:
            pairs: (prototypes, n, ...) mixed feature maps.
            weights: (prototypes, n) weights, or None for equal weights.
        """
        pair_features = self.femn.pooling(pairs) if self.pool_each_pair else pairs
        if weights is None:
            total = pair_features.mean(1) if self._averages_pairs else pair_features.sum(1)
        else:
            weights = self._normalize_weights(weights).to(pair_features.dtype)
            total = (weights[:, None] @ pair_features.flatten(2)).view_as(pair_features[:, 0])
        return total if self.pool_each_pair else self.femn.pooling(total)

    def _aggregate_sparse_pairs(
        self, foregrounds: Tensor, backgrounds: Tensor, weights: Tensor
    ) -> Tensor:
        """Return the prototypes, mixing only pairs with a weight of at least NEGLIGIBLE_WEIGHT.

        Args:
            foregrounds: (groups, a, ...) encoded foregrounds.
            backgrounds: (groups, b, ...) encoded backgrounds.
            weights: The weights of all groups × a × b pairs in order, one row for each prototype.
        """
        weights = self._normalize_weights(weights * (weights >= NEGLIGIBLE_WEIGHT))
        prototype_count, pairs_per_prototype = weights.shape
        pair_grid_shape = (*foregrounds.shape[:2], backgrounds.shape[1])
        partial_sums = []
        for pair_indices in weights.flatten().nonzero()[:, 0].split(MAX_PAIRS_PER_CHUNK):
            group_indices, foreground_indices, background_indices = torch.unravel_index(
                pair_indices, pair_grid_shape
            )
            pairs = self.femn.mixer(
                foregrounds[group_indices, foreground_indices]
                + backgrounds[group_indices, background_indices]
            )
            pair_features = self.femn.pooling(pairs) if self.pool_each_pair else pairs
            prototype_membership = F.one_hot(pair_indices // pairs_per_prototype, prototype_count).T
            chunk_weights = prototype_membership * weights.flatten()[pair_indices]
            partial_sums.append(torch.tensordot(chunk_weights, pair_features.to(weights.dtype), 1))
        total = torch.stack(partial_sums).sum(0)
        return total if self.pool_each_pair else self.femn.pooling(total)

    def _normalize_weights(self, weights: Tensor) -> Tensor:
        """Return `weights` with each row scaled to sum to 1, or unchanged if pairs are summed."""
        return weights / weights.sum(1, keepdim=True) if self._averages_pairs else weights
