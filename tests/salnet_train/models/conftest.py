"""Fixtures that the tests of the models share."""

import sys
from textwrap import dedent

import pytest
import torch
from torch import nn

from salnet_train.config.method import Method

PLUGIN_MODULE = "user_plugin"
PLUGIN_IMPORTS = "import torch\nfrom torch import nn\n\nimport salnet\n"

SEGMENTED_METHODS = {
    "no_mixing": Method(mixing="none"),
    "intra": Method(mixing="intra"),
    "soft_prior": Method(mixing="inter", alpha=1),
    "dilated": Method(mixing="inter", alpha=2, beta=1, dilated=True),
    "hard_prior": Method(mixing="inter", alpha=2, tau=0.83),
    "each_pair": Method(mixing="intra", alpha=1, shared_encoder=True, score_each_pair=True),
}


@pytest.fixture(autouse=True)
def torch_seed():
    """Seed torch, so that every test of a model starts from the same random state."""
    torch.manual_seed(0)


@pytest.fixture(params=SEGMENTED_METHODS)
def segmented_method(request):
    """In turn, one method for each variant of hallucination."""
    return SEGMENTED_METHODS[request.param]


@pytest.fixture
def write_plugin(tmp_path, monkeypatch):
    """A function that writes `source` as the module user_plugin, and returns the file's path."""
    monkeypatch.chdir(tmp_path)

    def write_module(source):
        path = tmp_path / f"{PLUGIN_MODULE}.py"
        path.write_text(PLUGIN_IMPORTS + dedent(source))
        return path

    yield write_module
    sys.modules.pop(PLUGIN_MODULE, None)


@pytest.fixture
def increase_sensitivity():
    """A function that makes the outputs of an untrained `module` vary with its inputs.

    The initial weights of a relation head are so small that all of its logits are nearly equal.
    The function reinitializes the linear layers, and makes the next training batch set the
    running statistics.
    """

    def reinitialize_layers(module):
        for layer in module.modules():
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1

    return reinitialize_layers
