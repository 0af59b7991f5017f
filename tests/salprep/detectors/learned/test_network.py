"""The versions of a saliency network's design."""

import pytest
import torch

from salprep.detectors.learned.mnl import Mnl

pytestmark = pytest.mark.usefixtures("rng")


def test_network_with_vision_transformer_predicts_logits_at_half_resolution():
    (logits,) = Mnl("test_vit", 64, pretrained=False)(torch.rand(1, 3, 64, 64))
    assert logits.shape == (1, 1, 32, 32)


def test_from_file_without_stored_version_restores_version_1_network(tmp_path):
    saved_network = Mnl("test_vit", 288, pretrained=False, version=1).half().float()
    del saved_network.settings["version"]
    saved_network.save_weights(tmp_path / "weights.safetensors", {})

    loaded_network = Mnl.from_file(tmp_path / "weights.safetensors")

    assert loaded_network.input_sizes == [288, 256, 224, 192, 160]
    inputs = torch.rand(1, 3, 160, 160)
    assert torch.equal(loaded_network(inputs)[0], saved_network(inputs)[0])


@pytest.mark.parametrize(
    ("version", "calibrate", "expected_logit"), [(1, True, -1.0), (2, False, -1.0), (2, True, 3.0)]
)
def test_predict_saliency_calibrates_logits_from_version_2(version, calibrate, expected_logit):
    network = Mnl("test_vit", 64, pretrained=False, version=version)
    output_layer = network.decoder.head[0]
    torch.nn.init.zeros_(output_layer.weight)
    torch.nn.init.constant_(output_layer.bias, -1)

    saliency = network.predict_saliency(torch.zeros(1, 3, 64, 64).byte(), 64, calibrate)

    assert torch.allclose(saliency, torch.tensor(expected_logit).sigmoid())
