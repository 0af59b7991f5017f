"""SalNet's scores and gradients, compared with the oracle, an independent plain implementation."""

from functools import cache, partial
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from salnet_train.backends.base import Backend
from salnet_train.backends.selection import select_backend
from salnet_train.config.method import Method
from salnet_train.models.blocks import ConvBlock
from salnet_train.models.femn import Crops
from salnet_train.models.interface import create_model
from salnet_train.runs.authors import load_release

# The tests share the oracle's cached results, so they must run in one worker.
pytestmark = [pytest.mark.realdata, pytest.mark.xdist_group("oracle")]

WAY = 5
# The episodes with one shot have the paper's image size. The others are smaller, to save time.
IMAGE_SIZE_BY_SHOT = {1: 84, 2: 32}
parametrize_mixing = pytest.mark.parametrize(
    ("mixing", "shot"), [("none", 2), ("intra", 2), ("inter", 1), ("inter", 2)]
)


class OracleResult(NamedTuple):
    """One episode that the oracle has scored in float64."""

    network: nn.Module  # With random weights, its parameters hold the gradients of the loss.
    support: torch.Tensor  # (2, way × shot, 3, size, size) foregrounds and backgrounds, in float32.
    query: torch.Tensor  # (2, way, 3, size, size)
    scores: torch.Tensor  # (way, way)


@pytest.fixture(scope="module")
def release_directory(reference_data):
    return reference_data / "authors_weights/inter_5way_1shot"


@pytest.fixture(scope="module")
def run_oracle(oracle_module, release_directory):
    """A function that returns an `OracleResult`, and computes each distinct one only once."""
    load_file = partial(torch.load, map_location="cpu", weights_only=False)

    @cache
    def compute_result(weights_name, mixing, shot):
        torch.manual_seed(0)
        network = oracle_module.PlainSalNet().train(weights_name != "release_in_evaluation")
        has_random_weights = weights_name == "random"
        if not has_random_weights:
            # The release has an old format, which torch.load rejects with weights_only=True.
            with patch("torch.load", lambda path, **_options: load_file(path)):
                network.load_release(release_directory)
        size = IMAGE_SIZE_BY_SHOT[shot]
        support = torch.randn(2, WAY * shot, 3, size, size)
        query = torch.randn(2, WAY, 3, size, size)
        # On some CPUs, the oracle's float32 scores have errors above 1e-5.
        network.double().requires_grad_(has_random_weights)
        scores = network(tuple(support.double()), tuple(query.double()), WAY, mixing)
        if has_random_weights:
            compute_loss(scores).backward()
        return OracleResult(network, support, query, scores.detach())

    return compute_result


def compute_loss(scores):
    return F.mse_loss(scores, torch.eye(WAY, dtype=scores.dtype))


def create_matching_model(mixing, backend):
    """Return a randomly initialized model with the oracle's method for `mixing`."""
    method = Method(mixing=mixing, alpha=1 if mixing == "inter" else 0)
    return create_model(method, backend).to(backend.dtype)


def pair_blocks(model, oracle_network):
    """Return each ConvBlock of `model` with the oracle's convolution and normalization."""
    blocks = [module for module in model.modules() if isinstance(module, ConvBlock)]
    oracle_blocks = [
        module for module in oracle_network.modules() if isinstance(module, nn.Sequential)
    ]
    return [
        (block, convolution, norm)
        for block, (convolution, norm, *_) in zip(blocks, oracle_blocks, strict=True)
    ]


def map_parameters(model, oracle_network):
    """Return the oracle's parameter for each parameter of `model`."""
    oracle_head = oracle_network.similarity
    parameters = [*model.head.hidden.parameters(), *model.head.output.parameters()]
    oracle_parameters = [*oracle_head.fc1.parameters(), *oracle_head.fc2.parameters()]
    for block, convolution, norm in pair_blocks(model, oracle_network):
        parameters += block.parameters()
        oracle_parameters += [convolution.weight, *norm.parameters()]
    assert set(parameters) == set(model.parameters())
    return dict(zip(parameters, oracle_parameters, strict=True))


@torch.no_grad()
def copy_oracle_weights(model, oracle_network):
    for parameter, oracle_parameter in map_parameters(model, oracle_network).items():
        parameter.copy_(oracle_parameter)
    for block, convolution, norm in pair_blocks(model, oracle_network):
        # A ConvBlock has no bias, so the oracle's bias is folded into the running mean.
        block.norm.running_mean.copy_(norm.running_mean - convolution.bias)
        block.norm.running_var.copy_(norm.running_var)


def compute_scores(model, oracle_result):
    """Return the scores of `model` for the oracle's episode, in the oracle's training mode."""
    support = Crops(*oracle_result.support.to(model.backend.dtype).movedim(2, -1))
    query = Crops(*oracle_result.query.to(model.backend.dtype).movedim(2, -1))
    model.train(oracle_result.network.training)
    return model(support, query, WAY).logits.sigmoid()


@parametrize_mixing
@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("weights_name", ["random", "release", "release_in_evaluation"])
def test_float32_scores_match_oracle(run_oracle, mixing, shot, optimized, weights_name):
    expected = run_oracle(weights_name, mixing, shot)
    backend = select_backend(torch.device("cpu"), torch.float32) if optimized else Backend()
    model = create_matching_model(mixing, backend)
    copy_oracle_weights(model, expected.network)
    with torch.no_grad():
        scores = compute_scores(model, expected)
    assert (scores - expected.scores).abs().max() < 1e-5


@parametrize_mixing
@pytest.mark.parametrize("optimized", [False, True])
def test_float64_gradients_match_oracle(
    run_oracle, compute_relative_error, mixing, shot, optimized
):
    """In float32, rounding flips ReLU and max-pooling decisions, so gradients differ by up to 1e-2.

    tests/salnet_train/models/test_salnet.py therefore checks the float32 kernels separately.
    """
    expected = run_oracle("random", mixing, shot)
    model = create_matching_model(mixing, Backend(torch.float64, optimized))
    copy_oracle_weights(model, expected.network)
    compute_loss(compute_scores(model, expected)).backward()
    oracle_parameters = map_parameters(model, expected.network)
    actual_gradients = [parameter.grad for parameter in oracle_parameters]
    expected_gradients = [parameter.grad for parameter in oracle_parameters.values()]
    assert compute_relative_error(actual_gradients, expected_gradients) < 1e-9


def test_load_release_gives_model_with_oracle_scores(run_oracle, release_directory):
    expected = run_oracle("release_in_evaluation", "inter", 1)
    model = create_matching_model("inter", Backend())
    load_release(model, release_directory)
    with torch.no_grad():
        scores = compute_scores(model, expected)
    assert (scores - expected.scores).abs().max() < 1e-5
