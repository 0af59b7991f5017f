"""Creation of the optimizer that a recipe describes."""

from collections.abc import Mapping
from functools import partial

from torch import Tensor, nn

from salnet_train.config.recipe import OptimizationConfig
from salprep.learning.optimizer import Optimizer, ParameterGroup
from salprep.learning.schedule import compute_halving_factor, compute_warmup_decay_factor

ADAM_LR_SCALE = 0.15  # Adam's learning rate as a fraction of Muon's, when both are used.
MIN_MUON_INPUT_CHANNELS = 5  # This excludes depthwise filters and those on images or descriptors.


def select_muon_parameters(module: nn.Module) -> list[Tensor]:
    """Return the convolution filters of `module` that Muon should update, whatever their width.

    A submodule excludes all filters inside it by setting its attribute `use_muon` to False.
    """
    excluded_parameters = {
        parameter
        for submodule in module.modules()
        if not getattr(submodule, "use_muon", True)
        for parameter in submodule.parameters()
    }
    return [
        parameter
        for parameter in module.parameters()
        if parameter.requires_grad
        and parameter.ndim == 4
        and parameter.shape[1] >= MIN_MUON_INPUT_CHANNELS
        and parameter not in excluded_parameters
    ]


def create_optimizer(lr_scales: Mapping[nn.Module, float], config: OptimizationConfig) -> Optimizer:
    """Create the optimizer that `config` describes.

    Args:
        lr_scales: The modules to train, each with its multiplier of `config.rate`.
            Gradients are clipped for each module separately.
        config: The recipe's `pretraining` or `episodic` settings.
    """
    groups = []
    for module, lr_scale in lr_scales.items():
        if not list(module.parameters()):
            continue
        learning_rate = config.rate * lr_scale
        if config.optimiser == "muon":
            muon_learning_rates = dict.fromkeys(select_muon_parameters(module), learning_rate)
            groups.append(
                ParameterGroup(module, learning_rate * ADAM_LR_SCALE, muon_learning_rates)
            )
        else:
            groups.append(ParameterGroup(module, learning_rate))

    if config.halve_every:
        schedule = partial(compute_halving_factor, interval=config.halve_every)
    else:
        schedule = partial(compute_warmup_decay_factor, step_count=config.steps)
    return Optimizer(
        groups, schedule, weight_decay=config.weight_decay, max_gradient_norm=config.clip
    )
