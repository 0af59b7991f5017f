"""Distillation from a teacher network."""

import numpy as np
import torch

from salprep.detectors.learned.distillation import Distillation
from salprep.detectors.learned.mnl import Mnl
from salprep.detectors.learned.supervision import MaskSupervision
from salprep.detectors.learned.training import Hyperparameters, train_network
from salprep.learning.checkpoint import Checkpoint


def create_network(output_bias):
    """Return a small network whose logits are all close to `output_bias`."""
    network = Mnl("test_efficientnet", 64, pretrained=True).move_to_selected_device()
    torch.nn.init.normal_(network.decoder.head[0].weight, std=1e-3)
    torch.nn.init.constant_(network.decoder.head[0].bias, output_bias)
    return network


def test_predict_targets_scales_faint_teacher_maps_to_maximum_of_one(rng):
    teacher = create_network(output_bias=-5)
    distillation = Distillation(teacher, student=teacher)
    saliency, _ = distillation.predict_targets(torch.rand(2, 3, 64, 64, device=teacher.device))
    assert saliency.amax(dim=(1, 2, 3)).tolist() == [1, 1]


def test_train_network_follows_teacher_even_if_it_contradicts_labels(rng, tmp_path):
    teacher, student = create_network(output_bias=5), create_network(output_bias=0)
    inputs = torch.from_numpy(rng.integers(256, size=(4, 3, 64, 64), dtype=np.uint8))
    empty_masks = MaskSupervision(torch.zeros(4, 1, 32, 32, dtype=torch.uint8))
    hyperparameters = Hyperparameters(epochs=10, batch_size=4, backbone_rate=0)
    checkpoint = Checkpoint(tmp_path / "weights.safetensors", [])

    train_network(student, inputs, empty_masks, hyperparameters, checkpoint, teacher)

    assert student.predict_saliency(inputs, 32).mean() > 0.6
