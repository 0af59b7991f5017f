"""Loading a model by name, and selecting the detector that suits it."""

import json
import shutil

import pytest
import timm
import torch

from salnet import Classifier, InputError
from salnet_train.backends.base import Backend
from salnet_train.prediction.loading import LoadedModel, load_model


@pytest.fixture
def run_with_100_superpixels(trained_run, tmp_path):
    """A run whose record says that its maps came from RBD with a non-default setting."""
    run_directory = shutil.copytree(trained_run, tmp_path / "run")
    record = json.loads((run_directory / "run.json").read_text())
    record["store"]["superpixels"] = 100
    (run_directory / "run.json").write_text(json.dumps(record))
    return run_directory


def test_classifier_with_run_trained_on_non_default_detector_settings_raises_input_error(
    photos_by_class, run_with_100_superpixels
):
    with pytest.raises(InputError, match="maps from rbd with superpixels=100"):
        Classifier(photos_by_class, run_with_100_superpixels)


@pytest.mark.parametrize(
    "options", [{"settings": {"superpixels": 100}}, {"detector": "rbd"}], ids=str
)
def test_classifier_with_explicit_detector_or_settings_accepts_run(
    photos_by_class, run_with_100_superpixels, options
):
    classifier = Classifier(photos_by_class, run_with_100_superpixels, **options)
    assert classifier.classes == list(photos_by_class)


def test_load_detector_accepts_run_trained_with_previous_bundled_weights():
    loaded_model = load_model("mini", Backend())
    detector = loaded_model.load_detector(None, None)
    assert detector.metadata["detector"] == "rfcn"
    assert detector.metadata["weights"] != loaded_model.training_store.weights


def test_load_detector_for_run_trained_with_own_weights_raises_input_error():
    loaded_model = load_model("mini", Backend())
    store = loaded_model.training_store.model_copy(update={"weights": "own"})
    with pytest.raises(InputError, match="maps from rfcn with weights=own"):
        LoadedModel(loaded_model.model, store).load_detector(None, None)


@pytest.fixture
def fixed_size_model_name(tmp_path):
    """The name of a local MLP-Mixer, whose weights fit only inputs of 64×64 pixels."""
    model = timm.create_model("mixer_s32_224", img_size=64)
    timm.models.save_for_hf(model, tmp_path / "mixer", safe_serialization=True)
    return f"local-dir:{tmp_path / 'mixer'}"


def test_load_model_with_fixed_size_encoder_uses_its_native_size(fixed_size_model_name):
    loaded_model = load_model(fixed_size_model_name, Backend())

    assert loaded_model.input_sizes.nominal == 64
    images = torch.zeros(1, 64, 64, 3, dtype=torch.uint8)
    features = loaded_model.model.extract_features(images, images[..., :1]).query
    assert loaded_model.model.compute_embeddings(features).shape == (1, 512)


def test_load_model_with_unsupported_size_raises_input_error_with_native_size(
    fixed_size_model_name,
):
    with pytest.raises(InputError, match=r"(?s)size=224.*was trained at size=64"):
        load_model(fixed_size_model_name, Backend(), 224)


@pytest.mark.usefixtures("random_timm_weights")
def test_load_model_with_variable_size_encoder_uses_default_size():
    assert load_model("test_vit", Backend()).input_sizes.nominal == 224  # The native size is 160.


def test_load_model_with_pretraining_run_raises_input_error(pretrained_run):
    with pytest.raises(InputError, match="is a pre-training run"):
        load_model(pretrained_run, Backend())


def test_load_model_with_size_of_zero_raises_input_error():
    with pytest.raises(InputError, match=r"encoder_size.*got 0"):
        load_model("dinov2", Backend(), 0)
