"""The relation module of Relation Net (Sung et al., CVPR 2018)."""

from torch import Tensor
from torch.nn import functional as F

from salnet_train.config.method import RELATION_NET_MIN_IMAGE_SIZE
from salnet_train.models.blocks import ConvBlock, sum_pairwise
from salnet_train.models.heads.base import RelationHead
from salprep.errors import InputError

CHANNELS = 64
MIN_MAP_SIDE = 10  # Two unpadded convolutions and two poolings reduce this to one pixel.
OUTPUT_SIDE = 3  # The side of the last map for 84×84 images. Other maps are pooled to this side.


class RelationNetHead(RelationHead):
    """Two blocks and a perceptron on the concatenated, unpooled maps of a class and a query."""

    def __init__(self, descriptor_shape: tuple[int, ...]) -> None:
        if len(descriptor_shape) != 3:
            raise InputError(
                "head=relation_net compares feature maps, so it requires pooling=none, but the "
                f"descriptors have the shape {descriptor_shape}."
            )
        super().__init__(descriptor_shape, CHANNELS * OUTPUT_SIDE**2)
        self.first = ConvBlock(2 * descriptor_shape[2], CHANNELS, pool=True, use_muon=False)
        self.second = ConvBlock(CHANNELS, CHANNELS, pool=True)

    def forward(self, prototypes: Tensor, queries: Tensor) -> Tensor:
        """Return (episodes, queries, way) logits for (episodes, n, views × z, z, channels) maps.

        The maps are compared position by position, so an image and its horizontal flip cannot be
        pooled together. Instead every pairing of views is scored, and the logits are averaged.
        """
        episode_count, way, height, side, _ = prototypes.shape
        if side < MIN_MAP_SIDE:
            raise InputError(
                f"head=relation_net requires feature maps with a side of at least {MIN_MAP_SIDE}, "
                f"but their side is {side}. With the default backbone, use a size of at least "
                f"{RELATION_NET_MIN_IMAGE_SIZE}."
            )
        # Convolving a concatenation equals summing a convolution of each half, so each map is
        # convolved once instead of once for each pair.
        prototype_weight, query_weight = self.first.weight.chunk(2, 1)
        convolved_prototypes = self._convolve_views(prototypes, prototype_weight)
        convolved_queries = self._convolve_views(queries, query_weight)
        pairs = sum_pairwise(convolved_queries, convolved_prototypes)
        maps = self.second(self.first.apply_norm_relu(pairs))
        logits = self.apply_perceptron(F.adaptive_avg_pool2d(maps.movedim(3, 1), OUTPUT_SIDE))
        view_count = height // side
        return logits.view(episode_count, queries.shape[1], -1, way, view_count).mean((2, 4))

    def _convolve_views(self, maps: Tensor, weight: Tensor) -> Tensor:
        """Convolve (episodes, n, views × z, z, channels) `maps` to (episodes, n × views, ...)."""
        side, channel_count = maps.shape[3:]
        convolved = self.backend.convolve(maps.reshape(-1, side, side, channel_count), weight)
        return convolved.unflatten(0, (maps.shape[0], -1))
