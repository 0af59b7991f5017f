"""The files that an ONNX export leaves beside the model."""

from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import torch
from torch import nn

from salprep.io.output_record import RECORD_NAME
from salprep.io.overwrite import protect_outputs
from salprep.learning.onnx_export import get_external_data_path, write_onnx

THRESHOLD_NAME = "torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD"


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir() if path.name != RECORD_NAME)


def test_write_onnx_keeps_external_data_file_only_for_large_model(tmp_path, monkeypatch, rng):
    module, inputs = nn.Linear(64, 64), torch.randn(3, 64)
    model_path = tmp_path / "model.onnx"
    data_path = get_external_data_path(model_path)

    def export_module():
        with protect_outputs("salnet export", [model_path, data_path], [], overwrite=False):
            write_onnx(module, {"inputs": inputs}, ["inputs"], "outputs", model_path)

    with monkeypatch.context() as patch:
        patch.setattr(THRESHOLD_NAME, 1000)
        export_module()

    assert list_file_names(tmp_path) == ["model.onnx", "model.onnx.data"]
    assert data_path.stat().st_mode == model_path.stat().st_mode
    (actual,) = onnxruntime.InferenceSession(model_path).run(None, {"inputs": inputs.numpy()})
    np.testing.assert_allclose(actual, module(inputs).detach(), atol=1e-5)

    export_module()

    assert list_file_names(tmp_path) == ["model.onnx"]


def test_write_onnx_removes_temporary_directory_of_killed_export(tmp_path, monkeypatch):
    def export_module():
        inputs = {"inputs": torch.zeros(3, 4)}
        write_onnx(nn.Identity(), inputs, ["inputs"], "outputs", tmp_path / "model.onnx")

    with monkeypatch.context() as patch:
        # A killed process never runs the clean-up of its temporary directory.
        patch.setattr(TemporaryDirectory, "_rmtree", lambda *_, **__: None)
        export_module()
    assert len(list_file_names(tmp_path)) == 2

    export_module()

    assert list_file_names(tmp_path) == ["model.onnx"]
