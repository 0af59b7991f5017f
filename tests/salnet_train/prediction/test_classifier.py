"""`salnet.Classifier`, with a trained run, a frozen encoder and the bundled model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from salnet import Classifier, InputError
from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.runs.files import BUNDLED_DIRECTORY

pytestmark = pytest.mark.usefixtures("random_timm_weights")

ENCODER_OPTIONS = {"model": "test_vit", "detector": "rbd", "size": 48}

# The first release's scores with SALNET_FLOAT32=1. Row i is for the last photo of class i.
RELEASED_SCORES_WITH_RED_MASKS = [
    [0.608432, 0.003509, 0.330165, 0.000395],
    [0.011540, 0.257905, 0.059137, 0.274387],
    [0.117656, 0.140753, 0.319849, 0.100534],
    [0.020966, 0.212482, 0.079209, 0.447272],
]


def select_examples(photos_by_class, example_counts):
    """Return the first `example_counts[i]` photos of the i-th class, by class name."""
    return {
        class_name: photos[:count]
        for (class_name, photos), count in zip(photos_by_class.items(), example_counts, strict=True)
    }


@pytest.fixture(scope="module")
def classifier(photos_by_class, trained_run):
    return Classifier(select_examples(photos_by_class, [2, 2, 2, 2]), trained_run)


@pytest.fixture
def query_paths(photos_by_class):
    """The last photo of each class, which no test uses as an example."""
    return [photos[-1] for photos in photos_by_class.values()]


def test_scores_of_each_photo_sum_to_at_most_one(classifier, query_paths):
    scores = classifier.scores(query_paths)
    assert scores.shape == (4, 4)
    assert (scores.sum(1) <= 1 + 1e-6).all()


@pytest.mark.parametrize("photo_type", ["string", "image", "array"])
def test_scores_of_single_photo_of_any_type_equal_its_scores_in_batch(
    classifier, query_paths, photo_type
):
    expected = classifier.scores(query_paths)[1]
    with Image.open(query_paths[1]) as image:
        photos_by_type = {"string": str(query_paths[1]), "image": image, "array": np.asarray(image)}
        (actual,) = classifier.scores([photos_by_type[photo_type]])
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("path_type", [str, Path])
def test_classifier_with_directory_gives_scores_of_equivalent_mapping(
    project_directory, trained_run, query_paths, path_type
):
    support_directory = project_directory / "support"
    (support_directory / ".DS_Store").touch()
    examples = {path.name: sorted(path.iterdir()) for path in sorted(support_directory.glob("*/"))}

    classifier = Classifier(path_type(support_directory), trained_run)

    assert classifier.classes == list(examples)
    expected = Classifier(examples, trained_run).scores(query_paths)
    np.testing.assert_array_equal(classifier.scores(query_paths), expected)


def test_classifier_with_missing_directory_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="missing_examples"):
        Classifier(tmp_path / "missing_examples")


def test_classifier_with_list_of_examples_raises_input_error(query_paths):
    with pytest.raises(InputError, match=r"a directory or a mapping .* but got the type list"):
        Classifier(query_paths)


def test_predict_with_path_instead_of_list_raises_input_error(classifier, query_paths):
    with pytest.raises(InputError, match="as a list"):
        classifier.predict(str(query_paths[0]))


@pytest.mark.parametrize("min_score", [-0.1, 80, float("nan")])
def test_predict_with_min_score_out_of_range_raises_input_error(classifier, query_paths, min_score):
    with pytest.raises(InputError, match="Expected min_score to be from 0 to 1"):
        classifier.predict(query_paths, min_score)


@pytest.mark.parametrize("options", [ENCODER_OPTIONS, {"model": "mini"}], ids=["encoder", "mini"])
def test_scores_do_not_depend_on_names_or_order_of_examples(
    photos_by_class, query_paths, tmp_path, options
):
    examples = select_examples(photos_by_class, [1, 2, 3, 4])
    reversed_examples = {
        label: [
            shutil.copy(path, tmp_path / f"{label}{index}{path.suffix}")
            for index, path in enumerate(reversed(paths))
        ]
        for label, paths in reversed(examples.items())
    }

    actual = Classifier(reversed_examples, **options).scores(query_paths)

    expected = Classifier(examples, **options).scores(query_paths)
    np.testing.assert_allclose(actual[:, ::-1], expected, atol=1e-4)


def test_leave_one_out_with_two_examples_per_class_equals_accuracy_of_one_shot_classifiers(
    photos_by_class,
):
    classifier = Classifier(select_examples(photos_by_class, [2] * 4), **ENCODER_OPTIONS)
    outcomes = []
    for fold_index in range(2):
        example_paths, query_paths = {}, []
        for label, paths in photos_by_class.items():
            names = [e.file_name for e in classifier.training_set.examples if e.label == label]
            query_paths.append(paths[0].with_name(names[fold_index]))
            example_paths[label] = [paths[0].with_name(names[1 - fold_index])]
        scores = Classifier(example_paths, **ENCODER_OPTIONS).scores(query_paths)
        outcomes += list(scores.argmax(1) == range(4))

    result = classifier.leave_one_out()

    assert result.examples == 8
    assert result.with_saliency == pytest.approx(100 * np.mean(outcomes))


def test_leave_one_out_without_saliency_equals_result_without_detector(photos_by_class):
    examples = select_examples(photos_by_class, [3] * 4)
    expected = Classifier(examples, **ENCODER_OPTIONS | {"detector": "none"}).leave_one_out()

    actual = Classifier(examples, **ENCODER_OPTIONS).leave_one_out()

    assert expected.with_saliency is None
    assert actual.without_saliency == expected.without_saliency > 0


def test_leave_one_out_with_only_copies_in_each_class_gives_no_accuracy(photos_by_class, tmp_path):
    examples = select_examples(photos_by_class, [1] * 4)
    for label, paths in examples.items():
        Image.open(paths[0]).save(tmp_path / f"{label}.jpg", quality=98, subsampling=0)
        paths += [paths[0], tmp_path / f"{label}.jpg"]

    assert Classifier(examples, "mini", detector="none").leave_one_out() == (None, None, 0)


def test_leave_one_out_does_not_hold_out_unknown_examples(photos_by_class):
    first_paths, second_paths, *other_path_lists = photos_by_class.values()
    examples = {"a": first_paths[:2], "b": second_paths[:2]}
    examples["unknown"] = [paths[0] for paths in other_path_lists]

    assert Classifier(examples, **ENCODER_OPTIONS).leave_one_out().examples == 4


def test_update_with_corrected_example_relabels_it_without_adding_duplicate(photos_by_class):
    classifier = Classifier(select_examples(photos_by_class, [3] * 4), **ENCODER_OPTIONS)
    first_label, second_label, *_ = photos_by_class
    example_path, new_path = photos_by_class[first_label][0], photos_by_class[first_label][5]

    classifier.update({second_label: [example_path], "unknown": [new_path]})

    assert len(classifier.training_set.examples) == 13
    predictions = classifier.predict([example_path, new_path])
    assert [prediction[:2] for prediction in predictions] == [(second_label, 1), ("unknown", 1)]


def test_update_gives_scores_of_classifier_fitted_to_final_examples(photos_by_class, query_paths):
    examples = select_examples(photos_by_class, [2] * 4)
    first_label, *kept_labels, last_label = examples
    initial_examples = {label: examples[label] for label in [first_label, *kept_labels]}
    classifier = Classifier(initial_examples, **ENCODER_OPTIONS)

    classifier.update({last_label: examples[last_label]}, remove=[first_label])

    del examples[first_label]
    assert classifier.classes == list(examples)
    expected = Classifier(examples, **ENCODER_OPTIONS).scores(query_paths)
    np.testing.assert_array_equal(classifier.scores(query_paths), expected)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"remove": ["wren"]}, "Cannot remove the class 'wren'"),
        ({"remove": ["a"]}, "at least two classes, but got 1"),
        ({"examples": {"c": ["missing.jpg"]}, "remove": ["a"]}, "missing.jpg"),
    ],
)
def test_update_with_invalid_argument_raises_input_error_and_changes_nothing(
    query_paths, arguments, expected_message
):
    classifier = Classifier({"a": query_paths[:1], "b": query_paths[1:2]}, **ENCODER_OPTIONS)
    expected = classifier.predict(query_paths)

    with pytest.raises(InputError, match=expected_message):
        classifier.update(**arguments)

    assert classifier.predict(query_paths) == expected


def test_bundled_model_is_at_most_three_megabytes():
    assert sum(path.stat().st_size for path in (BUNDLED_DIRECTORY / "mini").iterdir()) <= 3e6


def test_predict_with_bundled_model_labels_most_demo_photos_correctly(photos_by_class):
    classifier = Classifier(select_examples(photos_by_class, [3, 3, 3, 3]), "mini")
    outcomes = [
        prediction.label == class_name
        for class_name, photos in photos_by_class.items()
        for prediction in classifier.predict(photos[3:])
    ]
    assert np.mean(outcomes) > 0.5  # Random labels would give 0.25.


def test_logits_of_bundled_model_with_soft_masks_equal_released_logits(
    photos_by_class, query_paths, tmp_path, monkeypatch
):
    monkeypatch.setenv("SALNET_FLOAT32", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.chdir(tmp_path)
    # Unlike a real detector's maps, the red channel does not depend on the CPU's rounding.
    Path("red_channel_detector.py").write_text("def detect(image): return image[..., 0]")
    settings = {"function": "red_channel_detector:detect"}
    examples = select_examples(photos_by_class, [2, 2, 2, 2])

    source = EmbeddingSource("mini", "red", settings, None)
    example_paths = [path for paths in examples.values() for path in paths]
    encoded = list(source.iter_encoded_photos(example_paths + query_paths, "", needs_support=True))

    with torch.no_grad():
        support_features = torch.stack([photo.support for photo in encoded[:8]])
        scorer = source.loaded_model.model.fit_scorer(support_features, torch.arange(8) // 2)
        logits = scorer(torch.stack([photo.query for photo in encoded[8:]]))

    # The released scores were a softmax with one more logit, so their rows are normalized first.
    expected = F.normalize(torch.tensor(RELEASED_SCORES_WITH_RED_MASKS), 1)
    torch.testing.assert_close(logits.softmax(1), expected, rtol=0, atol=1e-4)


def test_load_with_same_weights_but_without_saliency_raises_input_error(
    query_paths, tmp_path, monkeypatch
):
    methods = {
        "dinov2": {"network": "frozen", "encoder": "test_vit"},
        "class_token": {"network": "frozen", "encoder": "test_vit", "foreground": 0},
    }
    monkeypatch.setattr("salnet_train.prediction.loading._read_encoder_methods", lambda: methods)
    examples = {"a": query_paths[:1], "b": query_paths[1:2]}
    Classifier(examples, detector="rbd", size=48).save(tmp_path / "shapes.salnet")

    with pytest.raises(InputError, match="differs from the model"):
        Classifier.load(tmp_path / "shapes.salnet", model="class_token")
