"""`salnet export` of a fitted classifier."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from salnet import Classifier, InputError


def test_export_writes_graph_that_gives_labels_and_scores_of_classifier(
    run_salnet, random_timm_weights, photos_by_class, tmp_path, rng
):
    labels = "tea", "café", "unknown"
    class_paths = list(photos_by_class.values())
    examples = {label: paths[:3] for label, paths in zip(labels, class_paths, strict=False)}
    classifier = Classifier(examples, "test_vit")
    classifier.save(tmp_path / "shop.salnet")
    photos = [
        np.asarray(Image.open(path).resize(rng.integers(40, 600, 2).tolist()))
        for paths in class_paths
        for path in paths[3:5]
    ]

    run_salnet("export", tmp_path / "shop.salnet", tmp_path / "shop.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "shop.onnx")
    outputs = [session.run(["label", "scores", "classes"], {"photo": photo}) for photo in photos]
    actual_labels, actual_scores, classes = zip(*outputs, strict=True)
    expected_labels = [prediction.label for prediction in classifier.predict(photos)]
    assert [label.item() for label in actual_labels] == expected_labels
    assert set(expected_labels) == set(labels)
    assert tuple(classes[0]) == labels
    np.testing.assert_allclose(actual_scores, classifier.scores(photos), atol=0.02)


def test_export_with_rbd_detector_raises_error_that_names_exportable_detector(
    run_salnet, photos_by_class, tmp_path
):
    examples = {label: paths[:1] for label, paths in photos_by_class.items()}
    Classifier(examples, "mini", detector="rbd").save(tmp_path / "shop.salnet")
    with pytest.raises(InputError, match=r"its detector rbd .* again with --detector mnl"):
        run_salnet("export", tmp_path / "shop.salnet", tmp_path / "shop.onnx")
    assert not (tmp_path / "shop.onnx").exists()


@pytest.mark.parametrize(
    ("source", "option", "expected_message"),
    [
        ("missing.salnet", "--overwrite", "There is no classifier file"),
        ("shop.salnet", "--way=3", "Omit --way and --shot"),
        ("mini", "--model=mini", "apply only to a classifier file"),
    ],
)
def test_export_with_invalid_arguments_raises_input_error(
    run_salnet, tmp_path, source, option, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        run_salnet("export", source, tmp_path / "shop.onnx", option)
