"""The choice of a photo's label from its class probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from salnet_train.prediction.training_set import TrainingSet
from salnet_train.review.rows import SCORE_DECIMALS, UNKNOWN_LABEL

UNKNOWN_PROBABILITY = 0.5  # By default, a photo is unknown if `none_fits` exceeds this value.


class Prediction(NamedTuple):
    """The result for one photo. docs/photos.md describes the fields, as columns of `labels.csv`."""

    label: str
    score: float
    runner_up: str
    runner_up_score: float
    none_fits: float
    two_fit: float
    nearest_example: str


class DecisionRule:
    """Converts the output of a `ProbabilityModel` for `training_set` to predictions.

    A class named UNKNOWN_LABEL holds examples of photos that belong to none of the other classes.
    """

    def __init__(self, training_set: TrainingSet) -> None:
        self._classes = training_set.classes
        self._example_names = training_set.list_example_names()
        self._class_indices = np.array(training_set.list_class_indices())
        self._is_named_class = np.array([label != UNKNOWN_LABEL for label in self._classes])
        self._classes_by_digest: dict[bytes, list[int]] = {}
        for example, class_index in zip(training_set.examples, self._class_indices, strict=True):
            self._classes_by_digest.setdefault(example.digest, []).append(class_index)

    def apply_example_labels(self, probabilities: np.ndarray, digests: Sequence[bytes]) -> None:
        """Give each photo that is itself an example its given label, by editing `probabilities`.

        A photo that is an example of several classes gets equal probabilities for those classes.
        """
        for row, digest in zip(probabilities, digests, strict=True):
            if class_indices := self._classes_by_digest.get(digest):
                row[:] = 0
                row[class_indices] = 1 / len(class_indices)

    def create_prediction(
        self, probabilities: np.ndarray, similarities: np.ndarray, min_score: float | None
    ) -> Prediction:
        """Return the prediction for one photo.

        Args:
            probabilities: The photo's (classes,) probabilities.
            similarities: The photo's (examples,) similarities.
            min_score: If set, the photo is unknown if its best score is below this value.
        """
        named_probabilities = np.where(self._is_named_class, probabilities, -1)
        best_index, second_index = np.argsort(-named_probabilities, kind="stable")[:2]
        best_class, best_score = self._classes[best_index], float(probabilities[best_index])
        second_score = float(probabilities[second_index])
        none_fits = max(0.0, 1 - float(probabilities[self._is_named_class].sum()))
        has_two_classes = best_score > 0 and self._is_named_class[second_index]
        two_fit = (1 - none_fits) * second_score / best_score if has_two_classes else 0.0
        class_similarities = np.where(self._class_indices == best_index, similarities, -np.inf)
        details = none_fits, two_fit, self._example_names[class_similarities.argmax()]

        if min_score is not None and round(best_score, SCORE_DECIMALS) < min_score:
            return Prediction(UNKNOWN_LABEL, best_score, best_class, best_score, *details)
        resembles_unknown_example = probabilities.max() > best_score
        if resembles_unknown_example or (min_score is None and none_fits > UNKNOWN_PROBABILITY):
            return Prediction(UNKNOWN_LABEL, none_fits, best_class, best_score, *details)
        second_class = self._classes[second_index]
        return Prediction(best_class, best_score, second_class, second_score, *details)
