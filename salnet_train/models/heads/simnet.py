"""SimNet, the similarity network r of Eq. 6, which compares second-order descriptors."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.models.blocks import ConvBlock
from salnet_train.models.heads.base import RelationHead
from salprep.errors import InputError

CHANNELS = 64
MIN_SIDE = 4  # The smallest input of an unpadded 3×3 convolution followed by 2×2 pooling.


class SimNet(RelationHead):
    """A convolutional network on the two-channel image that a prototype and a query form.

    Blocks with pooling follow each other until the map is too small for another, which gives the
    paper's four blocks for 64×64 descriptors. A final block then reduces the map to one pixel.
    """

    has_final_block: ClassVar[bool] = True

    def __init__(self, descriptor_shape: tuple[int, ...]) -> None:
        side = descriptor_shape[0]
        if descriptor_shape != (side, side) or side < MIN_SIDE:
            raise InputError(
                f"SimNet requires square descriptors with a side of at least {MIN_SIDE}, as "
                f"pooling=second_order gives, but their shape is {descriptor_shape}."
            )
        pooled_block_count = 0
        while side >= MIN_SIDE:
            side = _get_pooled_side(side)
            pooled_block_count += 1
        super().__init__(descriptor_shape, CHANNELS * (1 if self.has_final_block else side**2))
        self.first = ConvBlock(2, CHANNELS, pool=True)
        self.rest = nn.Sequential(
            *(ConvBlock(CHANNELS, CHANNELS, pool=True) for _ in range(pooled_block_count - 1))
        )
        if self.has_final_block:
            self.rest.append(ConvBlock(CHANNELS, CHANNELS, side, use_muon=False))

        # The second pooling drops the last row and column of a map with an odd side. At inference,
        # only the first `inference_side` rows and columns of a descriptor then affect the logit.
        self.inference_side = descriptor_shape[0]
        if pooled_block_count > 1 and _get_pooled_side(self.inference_side) % 2:
            self.inference_side -= 2

    def forward(self, prototypes: Tensor, queries: Tensor) -> Tensor:
        """Return (episodes, queries, way) logits for (episodes, n, d, d) descriptors."""
        if self.backend.optimized:
            maps = self._apply_factorized_first_block(prototypes, queries)
        else:
            maps = self._apply_reference_first_block(prototypes, queries)
        return self.apply_perceptron(self.rest(maps)).view(*queries.shape[:2], -1)

    def _apply_reference_first_block(self, prototypes: Tensor, queries: Tensor) -> Tensor:
        """Apply the first block to every pair, giving (episodes × queries × way, h, w, 64)."""
        pairs = torch.stack(torch.broadcast_tensors(prototypes[:, None], queries[:, :, None]), 3)
        return self.first(pairs.flatten(0, 2).permute(0, 2, 3, 1).to(self.backend.dtype))

    def _apply_factorized_first_block(self, prototypes: Tensor, queries: Tensor) -> Tensor:
        """Apply the first block to every pair, but convolve each prototype and query only once.

        The batch normalisation is folded into the filters, so only the sum, the pooling and the
        ReLU remain for each pair.
        """
        if not self.training:  # In training, every position counts in the batch statistics.
            prototypes = prototypes[..., : self.inference_side, : self.inference_side]
            queries = queries[..., : self.inference_side, : self.inference_side]
        prototype_patches, query_patches = _extract_patches(prototypes), _extract_patches(queries)
        norm, dtype = self.first.norm, self.backend.dtype
        weight = self.first.weight.flatten(1)
        mean, variance = self._compute_norm_statistics(weight, prototype_patches, query_patches)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        prototype_weight, query_weight = (weight * scale[:, None]).to(dtype).chunk(2, 1)
        shift = (norm.bias - mean * scale).to(dtype)
        side = prototypes.shape[-1] - 2

        def convolve_patches(patches: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
            """Apply `filters` to `patches`, giving (episodes, n, side, side, channels) maps."""
            patch_vectors = patches.mT.to(dtype, memory_format=torch.contiguous_format)
            return F.linear(patch_vectors, filters, bias).unflatten(2, (side, side))

        pooled_pairs = self.backend.pool_pairs(
            convolve_patches(prototype_patches, prototype_weight, shift),
            convolve_patches(query_patches, query_weight, None),
        )
        return pooled_pairs.flatten(0, 2)

    def _compute_norm_statistics(
        self, weight: Tensor, prototype_patches: Tensor, query_patches: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the mean and variance that the first block normalises with.

        Evaluation mode returns the running statistics. Training mode returns the statistics of all
        pairs' patches convolved with the (64, 18) `weight`, and updates the running statistics as
        `nn.BatchNorm2d` would.
        """
        norm = self.first.norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        if not self.training:
            return norm.running_mean, norm.running_var
        patch_mean, patch_covariance = _compute_pair_moments(prototype_patches, query_patches)
        mean = weight @ patch_mean
        variance = (weight @ patch_covariance * weight).sum(1)
        sample_count = prototype_patches[:, :, 0].numel() * query_patches.shape[1]
        unbiased_variance = variance.detach() * sample_count / (sample_count - 1)
        norm.running_mean.lerp_(mean.detach(), norm.momentum or 0)
        norm.running_var.lerp_(unbiased_variance, norm.momentum or 0)
        return mean, variance


class SosnHead(SimNet):
    """The similarity network of SoSN, which is SimNet without its final block."""

    has_final_block = False


def _get_pooled_side(side: int) -> int:
    """Return the side of a map after an unpadded 3×3 convolution and 2×2 pooling."""
    return (side - 2) // 2


def _extract_patches(descriptors: Tensor) -> Tensor:
    """Return the 3×3 patches of (episodes, n, d, d) `descriptors` as (episodes, n, 9, (d − 2)²)."""
    # F.unfold would launch one GPU kernel for each descriptor.
    side = descriptors.shape[-1] - 2
    shifted = [
        descriptors[..., top : top + side, left : left + side]
        for top in range(3)
        for left in range(3)
    ]
    return torch.stack(shifted, 2).flatten(3)


def _compute_pair_moments(
    prototype_patches: Tensor, query_patches: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the (18,) mean and (18, 18) covariance of the concatenated patches of all pairs.

    The arguments are results of `_extract_patches`. The pairs are never materialised.
    """

    def compute_covariance(left: Tensor, right: Tensor) -> Tensor:
        """Return the (9, 9) covariance of two centred (episodes, n, 9, positions) tensors."""
        return (left @ right.mT).mean((0, 1)) / left.shape[-1]

    prototype_mean = prototype_patches.mean((0, 1, 3))
    query_mean = query_patches.mean((0, 1, 3))
    prototypes = prototype_patches - prototype_mean[:, None]
    queries = query_patches - query_mean[:, None]
    cross_covariance = compute_covariance(
        prototypes.mean(1, keepdim=True), queries.mean(1, keepdim=True)
    )
    top_rows = torch.cat([compute_covariance(prototypes, prototypes), cross_covariance], 1)
    bottom_rows = torch.cat([cross_covariance.T, compute_covariance(queries, queries)], 1)
    return torch.cat([prototype_mean, query_mean]), torch.cat([top_rows, bottom_rows])
