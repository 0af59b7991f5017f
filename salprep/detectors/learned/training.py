"""The training loop of a saliency network, for inputs that are held in memory."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

import torch
from torch import Tensor, nn

from salprep.detectors.learned.distillation import Distillation
from salprep.detectors.learned.network import SaliencyNetwork
from salprep.detectors.learned.supervision import LossFunction, Supervision
from salprep.detectors.learned.training_step import TrainingStep
from salprep.learning.checkpoint import Checkpoint, Stateful
from salprep.learning.loop import TrainingLoop
from salprep.learning.optimizer import Optimizer, ParameterGroup
from salprep.learning.schedule import compute_warmup_decay_factor

DECODER_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.003
# A weight matrix with fewer rows, such as the decoder's output layer, uses Adam instead of Muon.
_MIN_MUON_ROWS = 5
_DIVERGENCE_HINT = "Try a lower --backbone-rate, or another --seed or --backbone."


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of the training loop.

    Attributes:
        epochs: The number of training epochs.
        batch_size: The number of images per step.
        backbone_rate: The backbone's peak learning rate.
    """

    epochs: int
    batch_size: int
    backbone_rate: float


def train_network(
    network: SaliencyNetwork,
    inputs: Tensor,
    supervision: Supervision,
    hyperparameters: Hyperparameters,
    checkpoint: Checkpoint,
    teacher: SaliencyNetwork | None = None,
) -> None:
    """Train `network` in place, resuming from `checkpoint` if it holds a saved state.

    Args:
        network: The network, on its device.
        inputs: The (count, in_channels, size, size) uint8 inputs of all training images.
        supervision: The targets of `inputs`, and the loss function.
        hyperparameters: The settings of the training loop.
        checkpoint: The checkpoint of the training run, which is saved only between epochs.
        teacher: A trained network on the same device, to distil into `network`.

    Raises:
        DivergenceError: The loss becomes NaN or infinite.
    """
    if network.device.type == "cuda":
        # Unfreeze the depthwise filters, which are frozen because a CPU trains them too slowly.
        network.requires_grad_()
    distillation = Distillation(teacher, network) if teacher else None
    new_layers = nn.ModuleList(
        module for module in network.children() if module is not network.backbone
    )
    components: dict[str, Stateful] = {"network": network, "targets": supervision.state}
    if distillation:
        new_layers.append(distillation.projections)
        components["projections"] = distillation.projections

    batch_size = min(hyperparameters.batch_size, len(inputs))
    steps_per_epoch = math.ceil(len(inputs) / batch_size)
    step_count = hyperparameters.epochs * steps_per_epoch
    parameter_groups = [
        _create_parameter_group(network.backbone, hyperparameters.backbone_rate),
        _create_parameter_group(new_layers, DECODER_LEARNING_RATE),
    ]
    components["optimizer"] = optimizer = _create_optimizer(parameter_groups, step_count)
    epoch_batches = torch.empty(0)

    @lru_cache(maxsize=1)  # A step holds CUDA graphs, which are valid for one loss function.
    def get_training_step(loss_function: LossFunction) -> TrainingStep:
        return TrainingStep(network, optimizer, loss_function, distillation)

    def run_step(step: int) -> Tensor:
        """Update `network` on the batch with the index `step`, and return the loss."""
        nonlocal epoch_batches
        epoch, batch_index = divmod(step, steps_per_epoch)
        if batch_index == 0:
            supervision.begin_epoch(epoch, network, inputs)
            epoch_batches = _sample_batches(len(inputs), batch_size).to(inputs.device)
        indices = epoch_batches[batch_index]
        # The steps cycle through the input sizes, because inference may use any of them.
        input_size = network.input_sizes[step % len(network.input_sizes)]
        optimizer.set_step(step)
        training_step = get_training_step(supervision.select_loss_function(epoch))
        return training_step(
            inputs.index_select(0, indices), supervision.get_targets(indices), input_size
        )

    loop = TrainingLoop(
        checkpoint, components, _DIVERGENCE_HINT, final_components={"network": network}
    )
    loop.run_steps(
        run_step,
        step_count,
        steps_per_epoch,
        checkpoint_interval=steps_per_epoch,
        shape_count=len(network.input_sizes),
    )


def _sample_batches(image_count: int, batch_size: int) -> Tensor:
    """Return the (batch_count, batch_size) shuffled image indices of one epoch.

    The last batch is filled with indices from the first batch, so all batches have the same shape.
    """
    indices = torch.randperm(image_count)
    padding_count = -image_count % batch_size
    return torch.cat([indices, indices[:padding_count]]).view(-1, batch_size)


def _create_optimizer(parameter_groups: list[ParameterGroup], step_count: int) -> Optimizer:
    """Return an optimizer with a learning rate schedule of `step_count` steps."""
    return Optimizer(
        parameter_groups,
        partial(compute_warmup_decay_factor, step_count=step_count),
        weight_decay=_WEIGHT_DECAY,
        max_gradient_norm=1,
        clip_jointly=True,
        autocast_muon=True,
    )


def _create_parameter_group(module: nn.Module, learning_rate: float) -> ParameterGroup:
    """Return a group that assigns each parameter of `module` to the optimizer Muon or Adam.

    Muon updates the trainable matrices and filters that have at least `_MIN_MUON_ROWS` rows. Adam
    updates the remaining parameters, with the rate `learning_rate`.
    """
    muon_learning_rates: dict[Tensor, float] = {}
    for parameter in module.parameters():
        if parameter.requires_grad and parameter.ndim > 1 and len(parameter) >= _MIN_MUON_ROWS:
            # With this scaling, a Muon step changes each weight by about as much as an Adam step.
            longer_side = max(len(parameter), parameter[0].numel())
            muon_learning_rates[parameter] = 0.2 * learning_rate * math.sqrt(longer_side)
    return ParameterGroup(module, learning_rate, muon_learning_rates)
