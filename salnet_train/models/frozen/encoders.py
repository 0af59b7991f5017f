"""Two ways to run a timm model on the salient region of an image: sparsely or on a crop."""

import math
from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor

from salnet_train.models.frozen.descriptors import PatchFeatures
from salnet_train.models.frozen.sampling import (
    Cells,
    compute_grid_positions,
    gather_rows,
    sample_maps,
    sample_pixels,
    sample_saliency,
    select_cells,
)

# A sparse transformer starts with this fraction of the patches of its square input.
INPUT_PATCH_FRACTION = 0.75
# After DROP_DEPTH_FRACTION of its blocks, it keeps KEPT_PATCH_FRACTION of those patches.
DROP_DEPTH_FRACTION = 7 / 12
KEPT_PATCH_FRACTION = 0.75
# With this offset, a patch outside the mask is kept if the class token attends to it strongly.
_DROP_SALIENCY_OFFSET = 0.2
_CROP_CELL_COUNT = 192  # The number of cells whose bounding box is cropped.


class CropEncoder:
    """Runs any timm `model` on a square crop around the object, resized to `size` pixels."""

    def __init__(self, model: Any, size: int, dtype: torch.dtype) -> None:
        self._model = model
        self._size = size
        self._dtype = dtype
        features = model.forward_features(torch.zeros(1, 3, size, size, dtype=dtype))
        self._feature_shape = features.shape[1:]
        is_channels_first = features.ndim == 4 and features.shape[1] == model.num_features
        self._channel_dimension = 1 if is_channels_first else -1
        self.grid_side = math.isqrt(self._select_patches(features).shape[1])

    def encode_images(
        self, images: Tensor, saliency_maps: Tensor, photo_shapes: Tensor
    ) -> PatchFeatures:
        """Encode (n, 3, side, side) standardised `images`. See `select_cells` for the arguments."""
        cells = select_cells(saliency_maps, photo_shapes, _CROP_CELL_COUNT)
        centers, sizes = cells.compute_bounds()
        scales = photo_shapes.flip(1)[:, None]  # The width and the height, to match (x, y).
        crop = Cells(centers, (sizes * scales).amax(2, keepdim=True) / scales)
        pixels = sample_pixels(images, crop, self._size, "zeros")
        features = self._model.forward_features(pixels.to(self._dtype))

        positions = compute_grid_positions(crop, self.grid_side).flatten(1, 3)
        is_in_photo = positions.abs().amax(2) <= 1
        saliency = sample_saliency(saliency_maps, positions) * is_in_photo
        pooled = self._model.forward_head(features).float()
        patches = self._select_patches(features).float()
        return PatchFeatures(pooled, patches, saliency, torch.ones_like(saliency))

    def project_patches(self, patches: Tensor) -> Tensor:
        """Convert (n, count, channels) `patches` to the space of the pooled embedding.

        The model's head may normalise or project its input. Each patch therefore passes through
        the head as a feature map that has the patch at every position.
        """
        broadcast_shape = [-1, *[1] * len(self._feature_shape)]
        broadcast_shape[self._channel_dimension] = patches.shape[2]
        feature_maps = patches.reshape(broadcast_shape).expand(-1, *self._feature_shape)
        embeddings = self._model.forward_head(feature_maps.to(self._dtype).contiguous())
        return embeddings.float().unflatten(0, patches.shape[:2])

    def _select_patches(self, features: Tensor) -> Tensor:
        """Return the (n, grid_side², channels) patches among the model's unpooled `features`."""
        if features.ndim == 3:  # A transformer gives (n, tokens, channels), with the patches last.
            side = math.isqrt(features.shape[1] - getattr(self._model, "num_prefix_tokens", 0))
            return features[:, -(side**2) :]
        return features.movedim(self._channel_dimension, -1).flatten(1, 2)


class SparseEncoder:
    """Runs a vision transformer `model` on only the most salient patches of an image."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self._model = model
        self._dtype = dtype
        self.grid_side = model.patch_embed.grid_size[0]

    @staticmethod
    def supports_model(model: Any) -> bool:
        """Return whether `model` is a plain transformer with a class token and learnt positions."""
        return (
            type(model) is VisionTransformer
            and model.global_pool == "token"
            and model.pos_embed is not None
            and not hasattr(model.patch_embed, "backbone")
            and all(
                type(block) is Block and type(block.attn) is Attention for block in model.blocks
            )
        )

    def encode_images(
        self, images: Tensor, saliency_maps: Tensor, photo_shapes: Tensor
    ) -> PatchFeatures:
        """Encode (n, 3, side, side) standardised `images`. See `select_cells` for the arguments."""
        model, prefix_count = self._model, self._model.num_prefix_tokens
        cell_count = math.ceil(INPUT_PATCH_FRACTION * self.grid_side**2)
        cells = select_cells(saliency_maps, photo_shapes, cell_count)
        saliency = sample_saliency(saliency_maps, cells.centers)
        tokens = model.norm_pre(self._embed_cells(images, cells))

        drop_index = round(DROP_DEPTH_FRACTION * len(model.blocks)) - 1
        for block_index, block in enumerate(model.blocks):
            if block_index in (drop_index, len(model.blocks) - 1):
                attention = self._compute_class_attention(block, tokens)
            tokens = block(tokens)
            if block_index == drop_index:
                priorities = attention * (saliency + _DROP_SALIENCY_OFFSET)
                indices = priorities.topk(math.ceil(KEPT_PATCH_FRACTION * cell_count)).indices
                kept_patches = gather_rows(tokens[:, prefix_count:], indices)
                tokens = torch.cat([tokens[:, :prefix_count], kept_patches], 1)
                saliency, attention = saliency.gather(1, indices), attention.gather(1, indices)
        tokens = model.norm(tokens)
        pooled = model.forward_head(tokens).float()
        return PatchFeatures(pooled, tokens[:, prefix_count:].float(), saliency, attention)

    def project_patches(self, patches: Tensor) -> Tensor:
        """Return `patches`, which are already in the space of the class token."""
        return patches

    def _embed_cells(self, images: Tensor, cells: Cells) -> Tensor:
        """Return the transformer's input: its prefix tokens, and then one token for each cell."""
        model, image_count = self._model, images.shape[0]
        pixels = sample_pixels(images, cells, model.patch_embed.patch_size[0], "border")
        patches = model.patch_embed.proj(pixels.to(self._dtype)).flatten(2).mT
        patches = model.patch_embed.norm(patches)

        # Each cell gets the position embedding that it would have in a crop around all cells.
        centers, sizes = cells.compute_bounds()
        table = model.pos_embed[:, -(self.grid_side**2) :].mT.unflatten(2, (self.grid_side, -1))
        tables = table.float().expand(image_count, -1, -1, -1)
        positions = sample_maps(tables, 2 * (cells.centers - centers) / sizes)

        prefix_tokens = [token for token in (model.cls_token, model.reg_token) if token is not None]
        prefix = torch.cat(prefix_tokens, 1)
        if not model.no_embed_class:
            prefix = prefix + model.pos_embed[:, : model.num_prefix_tokens]
        return torch.cat([prefix.expand(image_count, -1, -1), patches + positions.to(patches)], 1)

    def _compute_class_attention(self, block: Any, tokens: Tensor) -> Tensor:
        """Return the class token's (n, patch_count) attention in `block`, as a mean over heads."""
        attention = block.attn
        projections = attention.qkv(block.norm1(tokens)).unflatten(2, (3, attention.num_heads, -1))
        queries = attention.q_norm(projections[:, :1, 0]).float()
        keys = attention.k_norm(projections[:, :, 1]).float()
        weights = (attention.scale * (queries * keys).sum(3)).softmax(1)
        return weights.mean(2)[:, self._model.num_prefix_tokens :]
