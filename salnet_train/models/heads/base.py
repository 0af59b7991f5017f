"""The base classes of heads."""

from typing import ClassVar

from torch import Tensor, nn

from salnet_train.backends.base import BackendModule

HIDDEN_FEATURES = 8


class Head(BackendModule):
    """Scores query descriptors against class prototypes.

    A subclass implements `forward(prototypes, queries)`. It takes (episodes, way, ...) prototypes
    and (episodes, queries, ...) descriptors, and returns (episodes, queries, way) logits. In
    evaluation mode a logit must depend only on its prototype and its query, because large inputs
    are scored in chunks.

    Args:
        descriptor_shape: The shape of one prototype or descriptor, as the pooling reports it.
    """

    # Whether a prototype may be the sum of its class's feature maps. A head that measures a
    # distance needs their mean instead, which has the same scale as a query.
    accepts_summed_prototypes: ClassVar[bool] = False

    def __init__(self, descriptor_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.descriptor_shape = descriptor_shape

    def convert_to_scores(self, logits: Tensor) -> Tensor:
        """Convert `logits` to the scores from 0 to 1 that the squared-error loss uses."""
        return logits.softmax(-1)


class RelationHead(Head):
    """A head that ends in a two-layer perceptron on the `feature_count` features of each pair."""

    accepts_summed_prototypes = True

    def __init__(self, descriptor_shape: tuple[int, ...], feature_count: int) -> None:
        super().__init__(descriptor_shape)
        self.hidden = nn.Linear(feature_count, HIDDEN_FEATURES)
        self.output = nn.Linear(HIDDEN_FEATURES, 1)
        for layer in self.hidden, self.output:
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.ones_(layer.bias)

    def convert_to_scores(self, logits: Tensor) -> Tensor:
        """Return the relation scores of Eq. 6, which are independent for each pair."""
        return logits.sigmoid()

    def apply_perceptron(self, pair_features: Tensor) -> Tensor:
        """Return the (pairs, 1) logits of `pair_features`, flattened after the first dimension."""
        features = pair_features.flatten(1).to(self.hidden.weight.dtype)
        return self.output(self.hidden(features).relu())
