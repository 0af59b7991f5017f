"""`SalNetClassifier` in scikit-learn's tools."""

import pickle

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from salnet import SalNetClassifier

COLORS = (200, 30, 30), (30, 30, 200)
CLASS_INDICES = [0, 1] * 4


@pytest.fixture
def estimator(random_timm_weights):
    return SalNetClassifier("test_vit", detector="none")


@pytest.fixture
def photos(rng):
    """A noisy image in COLORS[index] for each of CLASS_INDICES."""
    return [
        (rng.integers(50, size=(32, 32, 3)) + COLORS[index]).astype(np.uint8)
        for index in CLASS_INDICES
    ]


@pytest.mark.parametrize("classes", [[7, -1], ["unknown", "tea"], np.array([True, False])])
def test_predict_returns_labels_of_fitted_type(estimator, photos, classes):
    labels = np.asarray(classes)[CLASS_INDICES]
    estimator.fit(photos[:4], labels[:4])
    np.testing.assert_array_equal(estimator.classes_, np.sort(classes), strict=True)
    np.testing.assert_array_equal(estimator.predict(photos[4:]), labels[4:], strict=True)


def test_unrelated_photo_gets_known_class_and_its_probabilities_sum_to_one(estimator, photos):
    estimator.fit(photos, CLASS_INDICES)
    unrelated_photos = [np.full((32, 32, 3), (0, 255, 0), np.uint8)]
    np.testing.assert_allclose(estimator.predict_proba(unrelated_photos).sum(1), [1])
    assert estimator.predict(unrelated_photos)[0] in estimator.classes_


def test_cross_val_score_with_pipeline_labels_all_photos_correctly(estimator, photos):
    pipeline = make_pipeline(FunctionTransformer(np.stack), estimator)
    scores = cross_val_score(pipeline, photos, CLASS_INDICES, cv=2, error_score="raise")
    assert scores.tolist() == [1, 1]


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_fit_accepts_array_of_paths(estimator, photos_by_class, shape):
    paths = np.array([str(paths[0]) for paths in photos_by_class.values()]).reshape(shape)
    labels = list(photos_by_class)
    assert estimator.fit(paths, labels).predict(paths).tolist() == labels


def test_parallel_grid_search_refits_best_estimator(estimator, photos):
    search = GridSearchCV(estimator, {"size": [64, 96]}, cv=2, n_jobs=2, error_score="raise")
    with parallel_config("threading"):  # Other processes would not have the random weights.
        search.fit(photos, CLASS_INDICES)
    assert search.best_score_ == 1
    assert search.predict(photos).tolist() == CLASS_INDICES


def test_pickle_keeps_fit_and_clone_discards_it(estimator, photos):
    estimator.fit(photos[:4], CLASS_INDICES[:4])

    restored_estimator = pickle.loads(pickle.dumps(estimator))

    expected = estimator.predict_proba(photos)
    np.testing.assert_array_equal(restored_estimator.predict_proba(photos), expected)
    assert clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        clone(estimator).predict(photos)


def test_fit_with_too_few_labels_raises_value_error(estimator, photos):
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        estimator.fit(photos, [0, 1])
