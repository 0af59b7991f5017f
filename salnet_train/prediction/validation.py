"""Cross-validation on the examples, which estimates the accuracy and calibrates the scores."""

from collections.abc import Callable, Iterator

import torch
from pydantic import BaseModel, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

FOLD_COUNT = 5
# The prior on the logarithm of the logit scale is normal, with this standard deviation.
LOG_SCALE_DEVIATION = 0.35
# An example looks mislabelled if another class gets at least this probability.
MISLABELLED_PROBABILITY = 0.9


class Validation(BaseModel):
    """The result of cross-validation.

    Attributes:
        example_count: The number of examples that were held out and labelled.
        accuracy: The percentage that was labelled correctly, or None if `example_count` is 0.
        logit_scale: The factor for the logits that makes their softmax a calibrated probability.
        likely_mislabelled: The index of the predicted class for each example that is probably
            mislabelled, by example index.
    """

    example_count: int = 0
    accuracy: float | None = None
    logit_scale: PositiveFloat = 1.0
    likely_mislabelled: dict[int, int] = {}


def cross_validate(
    fit_scorer: Callable[[list[int]], nn.Module],
    query_features: Tensor,
    class_indices: Tensor,
    groups_by_class: list[list[list[int]]],
    max_example_count: int,
) -> Validation:
    """Label examples with scorers that were fitted without those examples or their near-duplicates.

    Args:
        fit_scorer: A function that fits a scorer to the examples with the given indices.
        query_features: The query features of all examples.
        class_indices: The class of each example.
        groups_by_class: For each class, its groups of near-duplicates, as lists of example indices.
        max_example_count: The maximum number of examples to label.
    """
    tested_indices: list[int] = []
    fold_logits = []
    for groups in _iter_folds(groups_by_class):
        groups = groups[: max_example_count - len(tested_indices)]
        if not groups:
            break
        held_out_indices = {index for group in groups for index in group}
        scorer = fit_scorer([i for i in range(len(class_indices)) if i not in held_out_indices])
        fold_indices = [group[0] for group in groups]
        fold_logits.append(scorer(query_features[fold_indices]))
        tested_indices += fold_indices
    if not tested_indices:
        return Validation()

    logits, labels = torch.cat(fold_logits), class_indices[tested_indices]
    logit_scale = _fit_logit_scale(logits, labels)
    probabilities, predictions = (logit_scale * logits).softmax(1).max(1)
    is_mislabelled = (predictions != labels) & (probabilities >= MISLABELLED_PROBABILITY)
    return Validation(
        example_count=len(tested_indices),
        accuracy=100 * int((predictions == labels).sum()) / len(labels),
        logit_scale=logit_scale,
        likely_mislabelled={
            tested_indices[i]: int(predictions[i]) for i in is_mislabelled.nonzero()[:, 0]
        },
    )


def _iter_folds(groups_by_class: list[list[list[int]]]) -> Iterator[list[list[int]]]:
    """Yield the groups to hold out in each fold.

    A group lists the indices of one example and its near-duplicates. A class with only one group is
    never held out.
    """
    for fold_index in range(FOLD_COUNT):
        # Example indices follow hash order, so sorting by index shuffles the classes. The caller
        # can then truncate the list without favouring a class.
        yield sorted(
            group
            for groups in groups_by_class
            if len(groups) > 1
            for group in groups[fold_index::FOLD_COUNT]
        )


def _fit_logit_scale(logits: Tensor, labels: Tensor) -> float:
    """Return the most probable factor for (n, classes) `logits`, given their true `labels`."""
    log_scales = torch.linspace(-2.5, 2.5, 101)
    losses = [
        float(F.cross_entropy(log_scale.exp() * logits, labels, reduction="sum"))
        + float(log_scale / LOG_SCALE_DEVIATION) ** 2 / 2
        for log_scale in log_scales
    ]
    return float(log_scales[losses.index(min(losses))].exp())
