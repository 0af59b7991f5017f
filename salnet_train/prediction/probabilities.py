"""The fitted part of a classifier, which converts a photo's features to class probabilities."""

import torch
from torch import Tensor, nn

from salnet_train.models.interface import FewShotModel
from salnet_train.prediction.novelty import NoveltyDetector
from salnet_train.prediction.quantization import QuantizedFeatures
from salnet_train.prediction.training_set import TrainingSet
from salnet_train.prediction.validation import Validation, cross_validate
from salnet_train.review.rows import UNKNOWN_LABEL


class ProbabilityModel(nn.Module):
    """Fits a scorer, a novelty detector and a calibration to `training_set`.

    Args:
        model: The model that encoded `training_set`.
        training_set: The encoded photos.
        device: The device that `model` is on.
        validation: The stored result of cross-validation for `training_set`, if there is one.

    Attributes:
        validation: The result of cross-validation.
    """

    def __init__(
        self,
        model: FewShotModel,
        training_set: TrainingSet,
        device: torch.device,
        validation: Validation | None = None,
    ) -> None:
        super().__init__()
        self.model = model

        def restore_features(items: list[QuantizedFeatures]) -> Tensor:
            return QuantizedFeatures.stack_items(items).restore_features(device)

        examples, classes = training_set.examples, training_set.classes
        class_indices = torch.tensor(training_set.list_class_indices(), device=device)
        query_features = restore_features([example.query for example in examples])
        unknown_class_index = classes.index(UNKNOWN_LABEL) if UNKNOWN_LABEL in classes else None
        self.novelty_detector = NoveltyDetector(
            model.compute_embeddings(query_features),
            class_indices,
            model.compute_embeddings(restore_features(training_set.unrelated)),
            unknown_class_index,
        )

        unlabelled = None
        if training_set.unlabelled:
            # A photo that belongs to no class would bias the nearest class mean, so it is omitted.
            unlabelled = restore_features(training_set.unlabelled)
            known_probabilities, _ = self.novelty_detector(model.compute_embeddings(unlabelled))
            unlabelled = unlabelled[known_probabilities > 0.5]

        def fit_scorer(indices: list[int]) -> nn.Module:
            support_features = restore_features([examples[index].support for index in indices])
            return model.fit_scorer(support_features, class_indices[indices], unlabelled)

        self.scorer = fit_scorer(list(range(len(examples))))
        # Holding out these examples would underestimate the accuracy. Corrections are the hardest
        # photos, and an unknown example cannot be recognised from the other unknown examples.
        excluded_indices = {
            index
            for index, example in enumerate(examples)
            if example.is_correction or example.label == UNKNOWN_LABEL
        }
        validation_groups = [
            [group for group in groups if excluded_indices.isdisjoint(group)]
            for groups in self.novelty_detector.groups_by_class
        ]
        self.validation = validation or cross_validate(
            fit_scorer,
            query_features,
            class_indices,
            validation_groups,
            model.max_validation_examples,
        )

    def forward(self, query_features: Tensor) -> tuple[Tensor, Tensor]:
        """Score n photos.

        Returns:
            The (n, classes) probabilities, and the (n, examples) similarities to the examples. The
            probability that a photo belongs to no class is 1 minus the sum of its probabilities.
        """
        embeddings = self.model.compute_embeddings(query_features)
        known_probabilities, similarities = self.novelty_detector(embeddings)
        logits = self.validation.logit_scale * self.scorer(query_features)
        return known_probabilities[:, None] * logits.softmax(1), similarities
