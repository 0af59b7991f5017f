"""`SalNetClassifier`, which gives a `Classifier` the interface of a scikit-learn estimator."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from salnet_train.prediction.classifier import Classifier
from salnet_train.prediction.classifier_file import read_classifier
from salnet_train.prediction.examples import Photos
from salnet_train.prediction.loading import DEFAULT_MODEL
from salprep.io.photos import Photo, convert_to_photo_list

_FILE_NAME = "classifier.salnet"


class SalNetClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier whose samples are photos. Its parameters are those of `Classifier`.

    Unlike a `Classifier`, it assigns every photo to one of its classes, and treats the label
    "unknown" like any other label. A pickle holds the encoded examples, but not the model.

    Attributes:
        classes_: The sorted labels, in the order of the columns of `predict_proba`.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        unlabelled: Photos | None = None,
        detector: str | None = None,
        settings: dict[str, Any] | None = None,
        size: int | None = None,
    ) -> None:
        self.model = model
        self.unlabelled = unlabelled
        self.detector = detector
        self.settings = settings
        self.size = size

    def fit(self, X: Iterable[Photo], y: ArrayLike) -> Self:
        """Learn the classes from the photos `X` and their labels `y`.

        Raises:
            ValueError: If `y` does not have one discrete label for each photo.
            InputError: For the same reasons as `Classifier`.
        """
        photos, labels = _convert_samples(X), column_or_1d(y, warn=True)
        check_consistent_length(photos, labels)
        check_classification_targets(labels)
        classes, class_indices = np.unique(labels, return_inverse=True)
        # The classes are named by their indices, because a `Classifier` expects string labels.
        examples: dict[str, list[Photo]] = {str(index): [] for index in range(len(classes))}
        for photo, class_index in zip(photos, class_indices, strict=True):
            examples[str(class_index)].append(photo)
        self._classifier = Classifier(examples, **self.get_params(deep=False))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Iterable[Photo]) -> np.ndarray:
        """Return the (photos, classes) probabilities of the photos `X`. Each row sums to 1."""
        check_is_fitted(self)
        scores = self._classifier.scores(_convert_samples(X)).astype(np.float64)
        return scores / scores.sum(1, keepdims=True)

    def predict(self, X: Iterable[Photo]) -> np.ndarray:
        """Return the most probable member of `classes_` for each of the photos `X`."""
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]

    def __sklearn_tags__(self) -> Tags:
        """Declare that the samples are a sequence of photos instead of a matrix of numbers."""
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes, with the fitted classifier as the bytes of its file."""
        state = dict(super().__getstate__())
        if "_classifier" in state:
            with TemporaryDirectory() as directory:
                path = Path(directory, _FILE_NAME)
                self._classifier.save(path)
                state["_classifier"] = path.read_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the result of `__getstate__`, which loads the model if the state is fitted."""
        super().__setstate__(state)
        if "_classifier" in state:
            with TemporaryDirectory() as directory:
                path = Path(directory, _FILE_NAME)
                path.write_bytes(state["_classifier"])
                # `Classifier.load` imports a run's plugins or a detector function only if the
                # caller names them. A pickle is trusted, because it can run any code anyway.
                reference = read_classifier(path).reference
                settings = reference.settings if reference.settings.get("function") else None
                self._classifier = Classifier.load(path, model=reference.model, settings=settings)


def _convert_samples(samples: Iterable[Photo]) -> list[Photo]:
    """Return `samples` as a list. They may also be a table with one column, such as a DataFrame."""
    is_table = getattr(samples, "ndim", None) == 2
    return convert_to_photo_list(column_or_1d(samples) if is_table else samples)
