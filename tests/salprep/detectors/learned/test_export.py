"""The export of the learned detectors as ONNX models."""

from pkgutil import resolve_name

import numpy as np
import onnxruntime
import pytest
import torch

from salprep.detectors import BUNDLED_WEIGHTS_DIRECTORY, DETECTORS
from salprep.detectors.learned.mnl import Mnl
from salprep.errors import InputError


@pytest.mark.parametrize(
    ("name", "options", "size"), [("mnl", [], 224), ("rfcn", [], 224), ("mnl", ["--size=128"], 128)]
)
def test_export_writes_onnx_model_that_matches_float32_network(
    run_salprep, generate_examples, tmp_path, monkeypatch, name, options, size
):
    run_salprep("export", name, tmp_path / "model.onnx", *options)

    monkeypatch.setenv("SALNET_FLOAT32", "1")
    network_class = resolve_name(DETECTORS[name].network_class)
    network = network_class.from_file(BUNDLED_WEIGHTS_DIRECTORY / f"{name}.safetensors")
    images, _ = generate_examples(3)
    inputs = np.stack([network.prepare_input(image, size) for image in images])
    expected = network.predict_saliency(torch.from_numpy(inputs), size)[:, 0].numpy()

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (actual,) = session.run(["saliency"], {"planes": inputs})
    assert np.ptp(expected) > 0.5  # Nearly constant maps would make the comparison trivial.
    assert np.abs(actual - expected).max() < 1e-4


def test_export_with_own_weights_defaults_to_training_size(run_salprep, tmp_path):
    weights_path = tmp_path / "weights.safetensors"
    Mnl("test_vit", 64, pretrained=False).save_weights(weights_path, {})
    run_salprep("export", "mnl", tmp_path / "model.onnx", f"--settings={{weights: {weights_path}}}")
    (model_input,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()
    assert model_input.shape[1:] == [3, 64, 64]


def test_export_with_unsupported_size_raises_input_error(run_salprep, tmp_path):
    with pytest.raises(InputError, match=r"160, 128\], but got 100"):
        run_salprep("export", "mnl", tmp_path / "model.onnx", "--size=100")


def test_export_of_detector_without_network_raises_input_error(run_salprep, tmp_path):
    with pytest.raises(InputError, match="rbd has no network to export"):
        run_salprep("export", "rbd", tmp_path / "model.onnx")
