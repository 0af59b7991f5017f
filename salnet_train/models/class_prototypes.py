"""The prototypes of a trained model, for classes that have any number of examples each."""

import torch
from torch import Tensor, nn

from salnet_train.models.hallucination import Hallucination
from salnet_train.models.interface import FewShotModel

# An example is mixed with at most this many other examples' backgrounds. A 5-way 5-shot episode
# also has 24 other backgrounds.
MAX_OTHER_BACKGROUNDS = 24


class PrototypeScorer(nn.Module):
    """Converts query features to (n, classes) logits, which are means over each class's prototypes.

    Args:
        model: The model that computed the prototypes.
        prototypes: (count, ...) prototypes.
        class_indices: (count,): the class of each prototype.
    """

    prototypes: Tensor
    class_weights: Tensor

    def __init__(self, model: FewShotModel, prototypes: Tensor, class_indices: Tensor) -> None:
        super().__init__()
        self.model = model
        memberships = nn.functional.one_hot(class_indices).float()
        self.register_buffer("prototypes", prototypes)
        self.register_buffer("class_weights", memberships / memberships.sum(0))

    def forward(self, query_features: Tensor) -> Tensor:
        """Return the (n, classes) logits of n `query_features`."""
        logits = self.model.compute_logits(self.prototypes[None, :, None], query_features[None])
        return logits[0] @ self.class_weights


def compute_class_prototypes(
    hallucination: Hallucination, support_features: Tensor, class_indices: Tensor, shot: int
) -> tuple[Tensor, Tensor]:
    """Compute one prototype for each class, or for each example if the method scores each pair.

    Args:
        hallucination: The model's hallucination.
        support_features: (n, 1 + variants, ...): each example's foreground and backgrounds.
        class_indices: (n,): the class of each example.
        shot: The number of examples for each class that the model was trained with.

    Returns:
        The prototypes, and the class index of each prototype.
    """
    method = hallucination.method
    labels = class_indices.tolist()
    indices_by_class: list[list[int]] = [[] for _ in range(max(labels) + 1)]
    for index, label in enumerate(labels):
        indices_by_class[label].append(index)

    def select_mixing_group(index: int) -> Tensor:
        """Return the features of the example `index`, and of the examples to mix it with."""
        if method.function or method.mixing == "inter":
            candidates = list(range(min(len(labels), MAX_OTHER_BACKGROUNDS + 1)))
        else:
            candidates = indices_by_class[labels[index]] if method.mixing == "intra" else []
        others = [other for other in candidates if other != index][:MAX_OTHER_BACKGROUNDS]
        return support_features[[index, *others]]

    if method.score_each_pair:
        groups, shot = [[index] for index in range(len(labels))], 1
    else:
        groups = indices_by_class
    prototypes = [
        hallucination.compute_prototype(map(select_mixing_group, group), shot) for group in groups
    ]
    return torch.stack(prototypes), class_indices[[group[0] for group in groups]]
