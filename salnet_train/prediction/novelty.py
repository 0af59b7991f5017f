"""The probability that a photo belongs to any class, from its similarity to the examples."""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn

from salnet_train.prediction.unrelated_images import estimate_unrelated_cosine

# A similarity is the cosine of two embeddings, rescaled so that unrelated images have about 0.
COPY_SIMILARITY = 0.93  # Above this similarity, two examples of one class are near-duplicates.
# The threshold is THRESHOLD_FACTOR × s², where s is the typical similarity between an example and
# its nearest neighbour in the same class. The square lowers the threshold for varied classes.
THRESHOLD_FACTOR = 0.75
MAX_THRESHOLD = 0.35  # Near-duplicate examples overestimate s, so the threshold is capped.
MIN_TYPICAL_SIMILARITY = 0.1  # The lower limit of s.
PRIOR_SIMILARITY = 0.45  # The estimate of s includes this value as one extra sample.
TRANSITION_WIDTH = 0.05  # The width of the sigmoid, which is about the noise of a similarity.


class NoveltyDetector(nn.Module):
    """Compares embeddings with the examples' embeddings, using a threshold fitted to the examples.

    Args:
        embeddings: The (examples, d) unit-length embeddings of the examples.
        class_indices: (examples,): the class of each example.
        unrelated_embeddings: The embeddings of images that belong to no class.
        unknown_class_index: The class of the examples that are labelled as unknown, if any. Those
            examples do not affect the threshold, and a photo's similarity to them does not raise
            the probability that the photo belongs to a class.

    Attributes:
        groups_by_class: For each class, its groups of near-duplicates, as lists of example indices.
        threshold: The similarity at which a photo belongs to a class with a probability of 0.5.
    """

    embeddings: Tensor
    is_unknown_example: Tensor

    def __init__(
        self,
        embeddings: Tensor,
        class_indices: Tensor,
        unrelated_embeddings: Tensor,
        unknown_class_index: int | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("embeddings", embeddings)
        # No class has the index -1.
        is_unknown = class_indices == (-1 if unknown_class_index is None else unknown_class_index)
        self.register_buffer("is_unknown_example", is_unknown)
        self._unrelated_cosine = estimate_unrelated_cosine(embeddings, unrelated_embeddings)
        self.groups_by_class: list[list[list[int]]] = []
        nearest_similarities = [PRIOR_SIMILARITY]
        for class_index in range(int(class_indices.max()) + 1):
            indices = (class_indices == class_index).nonzero()[:, 0]
            similarities = self._rescale_cosines(embeddings[indices] @ embeddings[indices].T).cpu()
            groups = _group_copies(similarities)
            self.groups_by_class.append([indices[group].tolist() for group in groups])
            if len(groups) > 1 and class_index != unknown_class_index:
                nearest_similarities += _list_nearest_similarities(similarities, groups)
        typical_similarity = max(float(np.mean(nearest_similarities)), MIN_TYPICAL_SIMILARITY)
        self.threshold = min(THRESHOLD_FACTOR * typical_similarity**2, MAX_THRESHOLD)

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Compare the (n, d) `embeddings` of photos with the examples.

        Returns:
            The (n,) probabilities that the photos belong to a class, and the (n, examples)
            similarities.
        """
        similarities = self._rescale_cosines(embeddings @ self.embeddings.T)
        class_similarities = similarities.masked_fill(self.is_unknown_example, -torch.inf)
        margins = class_similarities.amax(1) - self.threshold
        # The lower limit prevents a probability of 0, which would hide the order of the classes.
        logits = (margins / TRANSITION_WIDTH).clamp(min=-20.0)
        return logits.sigmoid(), similarities

    def _rescale_cosines(self, cosines: Tensor) -> Tensor:
        return (cosines - self._unrelated_cosine) / (1 - self._unrelated_cosine)


def _group_copies(similarities: Tensor) -> list[list[int]]:
    """Return the groups of indices that are linked by `similarities` above COPY_SIMILARITY."""
    group_count, group_indices = connected_components((similarities > COPY_SIMILARITY).numpy())
    return [np.flatnonzero(group_indices == index).tolist() for index in range(group_count)]


def _list_nearest_similarities(similarities: Tensor, groups: list[list[int]]) -> list[float]:
    """Return the highest similarity from each group's first member to a member of another group."""
    return [
        float(similarities[group[0]].index_fill(0, torch.tensor(group), -torch.inf).max())
        for group in groups
    ]
