"""The cosine head."""

from torch import Tensor
from torch.nn import functional as F

from salnet_train.models.heads.base import Head
from salnet_train.models.pooling import promote_to_float32

# This scale gave DINOv2 the best log-likelihood on miniImageNet's validation classes.
LOGIT_SCALE = 25.0


class CosineHead(Head):
    """The logit is the scaled cosine similarity of a query and a prototype."""

    def forward(self, prototypes: Tensor, queries: Tensor) -> Tensor:
        """Return the (episodes, queries, way) scaled cosine similarities."""
        prototypes = F.normalize(promote_to_float32(prototypes.flatten(2)), dim=2)
        queries = F.normalize(promote_to_float32(queries.flatten(2)), dim=2)
        return LOGIT_SCALE * queries @ prototypes.mT
