"""The optimizer that a recipe describes."""

import pytest
import torch
from torch import nn

from salnet_train.backends.base import Backend
from salnet_train.config.recipe import OptimizationConfig
from salnet_train.config.workflow import load_config
from salnet_train.models.interface import create_model
from salnet_train.training.optimizer import create_optimizer, select_muon_parameters


def test_paper_recipe_halves_learning_rate_once():
    config = load_config({"recipe": "paper"}).selected_recipe.episodic
    schedule = create_optimizer({nn.Linear(1, 1): 1}, config).schedule
    assert [schedule(step) for step in (0, 99_999, 100_000, 199_999)] == [1, 1, 0.5, 0.5]


@pytest.mark.parametrize("method_name", ["inter", "no_segmentation", "sosn", "relation_net"])
def test_select_muon_parameters_of_built_in_model_returns_64_channel_3x3_filters(method_name):
    model = create_model(load_config().methods[method_name], Backend())
    expected = {parameter for parameter in model.parameters() if parameter.shape == (64, 64, 3, 3)}
    assert set(select_muon_parameters(model)) == expected


@pytest.mark.parametrize(
    ("layer", "expected_count"),
    [
        pytest.param(nn.Conv2d(13, 24, 3), 1, id="other_width"),
        pytest.param(nn.Conv2d(13, 24, 1), 1, id="pointwise"),
        pytest.param(nn.Conv2d(3, 24, 3), 0, id="on_images"),
        pytest.param(nn.Conv2d(24, 24, 3, groups=24), 0, id="depthwise"),
        pytest.param(nn.Conv2d(13, 24, 3).requires_grad_(False), 0, id="frozen"),
        pytest.param(nn.Linear(13, 24), 0, id="linear"),
    ],
)
def test_select_muon_parameters_returns_only_trainable_dense_filters(layer, expected_count):
    assert len(select_muon_parameters(layer)) == expected_count


def test_select_muon_parameters_excludes_all_layers_inside_module_with_use_muon_false():
    excluded_block, included_layer = nn.Sequential(nn.Conv2d(8, 8, 3)), nn.Conv2d(8, 8, 3)
    excluded_block.use_muon = False
    parameters = select_muon_parameters(nn.Sequential(excluded_block, included_layer))
    assert set(parameters) == {included_layer.weight}


@pytest.mark.parametrize(("optimizer_name", "adam_step_size"), [("muon", 0.0075), ("adam", 0.05)])
def test_create_optimizer_scales_adam_learning_rate(optimizer_name, adam_step_size):
    """Adam's first step changes each element by exactly its learning rate."""
    layer = nn.Conv2d(8, 8, 3)
    initial_bias = layer.bias.detach().clone()
    config = OptimizationConfig(steps=1, optimiser=optimizer_name, rate=0.1)
    optimizer = create_optimizer({layer: 0.5, nn.Identity(): 1}, config)
    optimizer.set_step(0)
    optimizer.backward_and_step(layer(torch.ones(1, 8, 3, 3)).sum())
    torch.testing.assert_close(layer.bias.detach(), initial_bias - adam_step_size)
