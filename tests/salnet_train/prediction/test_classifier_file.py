"""The file of a saved classifier: its size, and the errors for invalid files."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from salnet import Classifier, InputError
from salnet_train.models.frozen.descriptors import PART_COUNT
from salnet_train.prediction.classifier_file import read_classifier, write_classifier
from salnet_train.prediction.quantization import QuantizedFeatures
from salnet_train.prediction.training_set import Example, TrainingSet
from salnet_train.review import thumbnails

DEFAULT_ENCODER_WIDTH = 384


def test_file_of_20_classes_of_5_noisy_examples_is_under_one_megabyte(run_fit, rng):
    run_fit()
    stored = read_classifier(Path("shop.salnet"))
    features = QuantizedFeatures.from_features(torch.randn(PART_COUNT + 2, DEFAULT_ENCODER_WIDTH))
    classes = [f"Organic product number {index}" for index in range(20)]
    examples = []
    for label in classes * 5:
        # Noise that is not scaled down gives the largest thumbnail.
        image = rng.integers(256, size=(thumbnails.EXAMPLE_SIDE,) * 2 + (3,), dtype="uint8")
        thumbnail = thumbnails.create_example_thumbnail(thumbnails.create_photo_thumbnail(image))
        file_name = "IMG_20240101_120000.jpg"
        examples.append(Example(label, file_name, rng.bytes(32), features, features, thumbnail))
    unrelated = [features] * len(stored.training_set.unrelated)

    training_set = TrainingSet(classes, examples, [], unrelated)
    write_classifier(Path("large.salnet"), stored._replace(training_set=training_set))

    assert Path("large.salnet").stat().st_size < 1e6


@pytest.mark.parametrize(
    ("corrupt_content", "expected_message"),
    [
        (lambda content: content[:-1], "is truncated or corrupt"),
        (lambda content: b"", "is truncated or corrupt"),
        (lambda content: b"path,label\n" * 10, "is not a SalNet classifier"),
        (lambda content: content[:-1] + b"x", "does not match its checksum"),
        (lambda content: content.replace(b"dotted", b"spotty"), "does not match its checksum"),
        (lambda content: content.replace(b'\\"kind', b'\\"type'), "does not match its checksum"),
    ],
    ids=["truncated", "empty", "text", "changed_tensor", "changed_class", "changed_key"],
)
def test_load_of_corrupt_file_raises_input_error(run_fit, corrupt_content, expected_message):
    run_fit()
    path = Path("shop.salnet")
    path.write_bytes(corrupt_content(path.read_bytes()))
    with pytest.raises(InputError, match=f"shop.salnet .*{expected_message}"):
        Classifier.load(path)


@pytest.mark.parametrize(
    ("header", "expected_message"),
    [
        ({}, "was not written by SalNet"),
        ({"format_version": 1, "kind": "mnl"}, "has kind 'mnl'"),
        ({"format_version": 2}, "has format version 2.*Upgrade SalNet"),
    ],
    ids=["foreign", "detector", "newer"],
)
def test_load_of_other_safetensors_file_raises_input_error(tmp_path, header, expected_message):
    save_file({"weight": torch.zeros(1)}, tmp_path / "a.salnet", {"salnet": json.dumps(header)})
    with pytest.raises(InputError, match=f"a.salnet {expected_message}"):
        Classifier.load(tmp_path / "a.salnet")


def test_load_of_missing_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="There is no classifier file"):
        Classifier.load(tmp_path / "missing.salnet")


def test_save_with_tuple_label_raises_input_error(random_timm_weights, photos_by_class, tmp_path):
    examples = {(label, 1): paths[:1] for label, paths in photos_by_class.items()}
    classifier = Classifier(examples, "test_vit", detector="none", size=32)
    with pytest.raises(InputError, match="Expected each label to be a string or an integer"):
        classifier.save(tmp_path / "a.salnet")
