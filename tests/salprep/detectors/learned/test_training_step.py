"""One training step of a saliency network."""

import pytest
import torch

from salprep.detectors.learned import training_step
from salprep.detectors.learned.distillation import Distillation
from salprep.detectors.learned.losses import compute_mask_loss
from salprep.detectors.learned.rfcn import Rfcn
from salprep.learning.optimizer import Optimizer, ParameterGroup


def create_training_step(loss_function, has_teacher):
    """Return the seeded `TrainingStep` of a small RFCN network, on a GPU if there is one."""
    torch.manual_seed(0)
    network = Rfcn("test_efficientnet", 96, passes=2, pretrained=True).move_to_selected_device()
    teacher = Rfcn("test_vit", 64, passes=1, pretrained=True).move_to_selected_device()
    optimizer = Optimizer([ParameterGroup(network, 1e-4)], lambda _: 1, weight_decay=0)
    distillation = Distillation(teacher, network) if has_teacher else None
    return training_step.TrainingStep(network, optimizer, loss_function, distillation)


@pytest.mark.parametrize(
    ("has_teacher", "batch_size", "expected_count"), [(False, 5, 5), (True, 5, 3), (True, 1, 1)]
)
def test_training_step_with_teacher_uses_labels_of_only_first_half_of_batch(
    has_teacher, batch_size, expected_count
):
    received_labels = []

    def record_labels(logits, targets):
        received_labels.append(targets.mean(dim=(1, 2, 3)).tolist())
        return compute_mask_loss(logits, targets)

    run_step = create_training_step(record_labels, has_teacher)
    inputs = torch.randint(256, (batch_size, 4, 96, 96), dtype=torch.uint8)
    label_values = torch.linspace(0, 1, batch_size)
    loss = run_step(inputs, label_values.view(-1, 1, 1, 1).expand(-1, 1, 48, 48), input_size=64)
    assert loss.isfinite()
    assert received_labels[-1] == pytest.approx(label_values[:expected_count].tolist(), abs=1e-5)


@pytest.mark.cuda
def test_training_step_with_one_cuda_graph_per_input_size_matches_eager_losses(monkeypatch):
    def compute_losses():
        run_step = create_training_step(compute_mask_loss, has_teacher=True)
        inputs = torch.randint(256, (8, 4, 96, 96), dtype=torch.uint8)
        masks = inputs[:, :1] / 255
        return torch.stack([run_step(inputs, masks, size) for size in [96, 64] * 8])

    actual = compute_losses()
    monkeypatch.setattr(training_step, "CudaGraphStep", lambda step: step)
    torch.testing.assert_close(actual, compute_losses(), rtol=0.02, atol=0)
