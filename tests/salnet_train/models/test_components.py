"""The errors for a user's backbone, pooling or head that breaks its contract."""

import re

import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.models.femn import Crops
from salnet_train.models.interface import create_model
from salprep.errors import InputError

INVALID_COMPONENTS = """
    class NotAModule:
        out_channels = 8

    class PlainModule(nn.Module):
        pass

    class RequiresWidth(nn.Module):
        def __init__(self, width):
            super().__init__()

    class WrongChannelCount(nn.Identity):
        out_channels = 8

    class ReturnsVectors(nn.Flatten):
        out_channels = 3

    class ReturnsList(nn.Module):
        out_channels = 3

        def forward(self, images):
            return [images]

    class PoolingWithoutShape(salnet.Pooling):
        pass

    class HeadWithoutArguments(salnet.Head):
        def __init__(self):
            super().__init__(())

    class TransposedHead(salnet.Head):
        def forward(self, prototypes, queries):
            return prototypes @ queries.mT

    def create_nothing():
        return None
"""


def score_episode(**settings):
    """Return the logits that a plain network with `settings` gives for 3 queries and 2 classes."""
    model = create_model(Method(network="plain", **settings), Backend())
    support, query = torch.randn(2, 2, 16, 16, 3), torch.randn(2, 3, 16, 16, 3)
    return model(Crops(*support), Crops(*query), way=2).logits


@pytest.mark.parametrize(
    ("setting", "attribute", "message"),
    [
        ("backbone", "NotAModule", "must be a subclass of torch.nn.Module"),
        ("backbone", "create_nothing", "must return a torch.nn.Module, but it returned a NoneType"),
        ("backbone", "PlainModule", "must have the integer attribute out_channels"),
        ("backbone", "RequiresWidth", "must accept the arguments (), but it takes (width)"),
        ("backbone", "WrongChannelCount", "8, side, side), but it returned (2, 3, 16, 16)"),
        ("backbone", "ReturnsVectors", "3, side, side), but it returned (2, 768)"),
        ("backbone", "ReturnsList", "must return one tensor, but it returned a list"),
        ("pooling", "PlainModule", "must be a subclass of salnet.Pooling"),
        ("pooling", "PoolingWithoutShape", "must define the property descriptor_shape"),
        ("head", "PlainModule", "must be a subclass of salnet.Head"),
        ("head", "HeadWithoutArguments", "the arguments (descriptor_shape), but it takes ()"),
        ("head", "TransposedHead", "= (1, 3, 2), but it returned (1, 2, 3)"),
    ],
)
def test_invalid_component_raises_with_setting_and_requirement(
    write_plugin, setting, attribute, message
):
    write_plugin(INVALID_COMPONENTS)
    import_path = f"user_plugin:{attribute}"
    with pytest.raises(InputError, match=f"^{setting}={import_path} .*{re.escape(message)}"):
        score_episode(**{setting: import_path})


@pytest.mark.parametrize("setting", ["backbone", "pooling", "head"])
def test_missing_component_class_raises_with_its_name(write_plugin, setting):
    write_plugin("")
    with pytest.raises(InputError, match="no function or class named 'Missing'"):
        score_episode(**{setting: "user_plugin:Missing"})


@pytest.mark.parametrize(
    ("head", "pooling", "required_pooling"),
    [("simnet", "grid", "second_order"), ("relation_net", "second_order", "none")],
)
def test_head_with_incompatible_pooling_raises_with_required_pooling(
    head, pooling, required_pooling
):
    with pytest.raises(InputError, match=f"pooling={required_pooling}"):
        score_episode(head=head, pooling=pooling)


def test_backbone_from_factory_function_scores_episode(write_plugin):
    write_plugin("def create_backbone(): return nn.Conv2d(3, 5, 3)")
    assert score_episode(backbone="user_plugin:create_backbone").shape == (3, 2)
