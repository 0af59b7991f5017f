"""The head of Prototypical Networks (Snell, Swersky and Zemel, NeurIPS 2017)."""

from torch import Tensor

from salnet_train.models.heads.base import Head
from salnet_train.models.pooling import promote_to_float32


class ProtoNetHead(Head):
    """The logit is the negative squared Euclidean distance between a query and a prototype."""

    def forward(self, prototypes: Tensor, queries: Tensor) -> Tensor:
        """Return negative squared Euclidean distances, with shape (episodes, queries, way)."""
        prototypes = promote_to_float32(prototypes.flatten(2))
        queries = promote_to_float32(queries.flatten(2))
        return -(queries[:, :, None] - prototypes[:, None]).square().sum(3)
