"""The `Classifier`, which encodes labelled examples once and then labels any number of photos."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from salnet_train.config.columns import NO_DETECTOR
from salnet_train.prediction.classifier_file import (
    StoredClassifier,
    read_classifier,
    write_classifier,
)
from salnet_train.prediction.decisions import DecisionRule, Prediction
from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.prediction.encoding import EncodedPhoto, configure_inference
from salnet_train.prediction.examples import (
    Examples,
    Photos,
    check_class_count,
    collect_examples,
    collect_photos,
)
from salnet_train.prediction.loading import DEFAULT_MODEL
from salnet_train.prediction.probabilities import ProbabilityModel
from salnet_train.prediction.references import create_reference, load_referenced_model
from salnet_train.prediction.training_set import (
    TrainingSet,
    encode_examples,
    encode_unlabelled_photos,
)
from salnet_train.prediction.unrelated_images import create_unrelated_images
from salnet_train.prediction.updates import Corrections, update_training_set
from salnet_train.prediction.validation import Validation
from salprep.errors import InputError
from salprep.io.photos import Photo, convert_to_photo_list

SCORING_BATCH_SIZE = 16


class LeaveOneOut(NamedTuple):
    """Cross-validation accuracies in percent. Both are None if no example could be held out."""

    with_saliency: float | None  # Also None if there is no detector.
    without_saliency: float | None  # Also None after `Classifier.load` or `Classifier.update`.
    examples: int  # The number of examples that were held out and labelled.


class Classifier:
    """Labels photos from a few examples of each class.

    A photo is a path, a PIL image or a (height, width, 3) uint8 RGB array. The features of a
    path are stored in the embedding cache, so a file's content is encoded only once.

    Args:
        examples: A directory laid out as <class>/<photo>, or the photos of each class by label.
        model: A preset such as "dinov2", or "mini", a run directory or the name of a timm model.
        unlabelled: A directory or a list of photos without labels, which improve the fit.
        detector: "rbd", "mnl", "rfcn" or "none". The default is the detector that the model was
            trained with, or else the default of the setting `detector`.
        settings: The detector's settings.
        size: The input side of a timm model, in pixels. The default is 224, or the model's native
            size if the model does not support 224.

    Raises:
        InputError: If there are fewer than two classes, a class has no examples, a photo cannot be
            read, or the model or the detector cannot be loaded.
    """

    source: EmbeddingSource
    training_set: TrainingSet
    probability_model: ProbabilityModel

    def __init__(
        self,
        examples: Examples,
        model: str | Path = DEFAULT_MODEL,
        *,
        unlabelled: Photos | None = None,
        detector: str | None = None,
        settings: dict[str, Any] | None = None,
        size: int | None = None,
    ) -> None:
        photos_by_label = collect_examples(examples)
        check_class_count(len(photos_by_label))
        unlabelled_photos = [] if unlabelled is None else collect_photos(unlabelled)
        self.source = EmbeddingSource(model, detector, settings, size)
        if unlabelled_photos and not self.source.loaded_model.model.supports_unlabelled:
            raise InputError(
                f"The model {model} cannot learn from unlabelled photos. Omit --unlabelled, or use "
                f"a pre-trained encoder such as --model {DEFAULT_MODEL}."
            )
        self._reference = create_reference(self.source, model, settings, size)
        self._input_photos: tuple[Examples, Photos] | None = photos_by_label, unlabelled_photos

        encoded_examples = encode_examples(self.source, photos_by_label)
        unlabelled_features = encode_unlabelled_photos(self.source, unlabelled_photos, "unlabelled")
        with create_unrelated_images() as paths:
            unrelated_features = encode_unlabelled_photos(self.source, paths, "calibration")
        training_set = TrainingSet([], [], unlabelled_features, unrelated_features)
        self._fit_training_set(training_set.add_examples(encoded_examples))

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        model: str | Path | None = None,
        settings: dict[str, Any] | None = None,
    ) -> Self:
        """Load a classifier that `save` wrote to `path`.

        Args:
            path: The classifier's file.
            model: The new location of the model, if its directory has moved.
            settings: The detector's settings, if its weights have moved or it is a custom function.

        Raises:
            InputError: If the file is corrupt or is not a classifier, or if its model is missing or
                has changed since the classifier was fitted.
        """
        stored = read_classifier(Path(path))
        classifier = cls.__new__(cls)
        classifier.source, classifier._reference = load_referenced_model(
            Path(path), stored, model, settings
        )
        classifier._input_photos = None
        classifier._fit_training_set(stored.training_set, stored.validation)
        return classifier

    @property
    def classes(self) -> list[str]:
        """The labels, in the order in which they were given."""
        return list(self.training_set.classes)

    def save(self, path: str | Path) -> None:
        """Write the classifier to the file `path`, which is replaced atomically if it exists."""
        weights_hash = self.source.loaded_model.weights_hash
        validation = self.probability_model.validation
        stored = StoredClassifier(self._reference, weights_hash, self.training_set, validation)
        write_classifier(Path(path), stored)

    def update(
        self,
        examples: Examples | None = None,
        *,
        corrections: Corrections | None = None,
        remove: Sequence[str] = (),
    ) -> None:
        """Remove classes, add examples and corrections, and fit the classifier again.

        Labels match the existing classes regardless of letter case and word separators. The label
        "unknown" marks photos that belong to no class. After an error, the classifier is unchanged.

        Args:
            examples: More examples. A photo that is already an example moves to its new class,
                unless the photo is a correction.
            corrections: A CSV file from the gallery, or the corrected photos by label. Corrections
                are examples that cross-validation never holds out.
            remove: The classes to remove before any photo is added.

        Raises:
            InputError: If a photo cannot be read, `corrections` gives a photo two labels, a class
                in `remove` does not exist, or fewer than two classes would remain.
        """
        training_set = update_training_set(
            self.training_set, self.source, examples, corrections, remove
        )
        self._fit_training_set(training_set)
        self._input_photos = None

    def predict(self, photos: Iterable[Photo], min_score: float | None = None) -> list[Prediction]:
        """Return a `Prediction` for each of `photos`. An unreadable photo raises InputError.

        A photo that probably belongs to no class is labelled "unknown". If `min_score` is set, a
        photo is instead labelled "unknown" if its best score is below `min_score`.
        """
        return [prediction for prediction, _ in self.iter_predictions(photos, min_score)]

    def scores(self, photos: Iterable[Photo]) -> np.ndarray:
        """Return the (photos, classes) probabilities of `photos`, in the order of `classes`.

        1 minus the sum of a row is the probability that the photo belongs to no class.
        """
        batch_scores = [self._score_batch(batch)[0] for batch in self._iter_batches(photos)]
        return np.concatenate([np.empty((0, len(self.classes)), np.float32), *batch_scores])

    def iter_predictions(
        self, photos: Iterable[Photo], min_score: float | None = None
    ) -> Iterator[tuple[Prediction, EncodedPhoto]]:
        """Yield the prediction and the encoded form of each of `photos`, in bounded memory."""
        if min_score is not None and not 0 <= min_score <= 1:
            raise InputError(f"Expected min_score to be from 0 to 1, but got {min_score}.")
        rule = self._decision_rule
        for batch in self._iter_batches(photos):
            outputs = self._score_batch(batch)
            for encoded, probabilities, similarities in zip(batch, *outputs, strict=True):
                yield rule.create_prediction(probabilities, similarities, min_score), encoded

    def leave_one_out(self) -> LeaveOneOut:
        """Estimate the accuracy by cross-validation on the examples, with and without saliency.

        The estimate without saliency encodes the examples again, so their photos must still exist.
        """
        validation = self.probability_model.validation
        if not self.source.detector:
            return LeaveOneOut(None, validation.accuracy, validation.example_count)
        without_saliency = None
        if self._input_photos:
            examples, unlabelled = self._input_photos
            reference = self._reference
            without_saliency = Classifier(
                examples,
                reference.model,
                unlabelled=unlabelled,
                detector=NO_DETECTOR,
                size=reference.size,
            ).probability_model.validation.accuracy
        return LeaveOneOut(validation.accuracy, without_saliency, validation.example_count)

    def _fit_training_set(
        self, training_set: TrainingSet, validation: Validation | None = None
    ) -> None:
        """Fit the classifier to `training_set`. Without `validation`, cross-validate it too."""
        model, device = self.source.loaded_model.model, self.source.device
        with configure_inference(device):
            self.probability_model = ProbabilityModel(model, training_set, device, validation)
        self.training_set = training_set
        self._decision_rule = DecisionRule(training_set)

    def _iter_batches(self, photos: Iterable[Photo]) -> Iterator[Sequence[EncodedPhoto]]:
        """Yield the encoded `photos` in batches of SCORING_BATCH_SIZE."""
        encoded_photos = self.source.iter_encoded_photos(convert_to_photo_list(photos), "photos")
        yield from batched(encoded_photos, SCORING_BATCH_SIZE)

    def _score_batch(self, batch: Sequence[EncodedPhoto]) -> tuple[np.ndarray, np.ndarray]:
        """Return the (photos, classes) probabilities and the (photos, examples) similarities."""
        query_features = torch.stack([encoded.query for encoded in batch]).to(self.source.device)
        with configure_inference(self.source.device):
            outputs = self.probability_model(query_features)
        probabilities, similarities = (output.cpu().numpy() for output in outputs)
        digests = [encoded.digest for encoded in batch]
        self._decision_rule.apply_example_labels(probabilities, digests)
        return probabilities, similarities
