"""Logits and accuracies on many episodes, compared with the model's training forward pass."""

from copy import deepcopy
from typing import NamedTuple

import pytest
import torch
from torch import nn

from salnet_train.backends.selection import select_backend
from salnet_train.config.method import Method
from salnet_train.config.protocol import Subset
from salnet_train.config.recipe import ModelOptions
from salnet_train.data.episodes import Episodes
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.scoring import (
    compute_accuracies,
    compute_batch_normalized_logits,
    compute_episode_logits,
)
from salnet_train.models.salnet import SalNet, average_logits_per_class
from salprep.errors import InputError

CPU = torch.device("cpu")
WAY, SHOT = 3, 2

METHODS = {
    "undilated": Method(mixing="inter", alpha=1),
    "dilated": Method(mixing="inter", alpha=1, dilated=True),
    "each_pair": Method(mixing="intra", score_each_pair=True, shared_encoder=True),
    "sparse": Method(mixing="inter", alpha=1000),
    "sosn": Method(network="sosn"),
    "cosine": Method(network="plain"),
}


class ScoringCase(NamedTuple):
    model: SalNet
    reader: StoreReader
    episodes: Episodes


@pytest.fixture(params=METHODS)
def case(request, store_directory):
    """A model whose logits vary with the images, a reader of the test split, and 3 episodes."""
    torch.manual_seed(0)
    method = METHODS[request.param]
    options = ModelOptions(mirrors=request.param != "undilated")
    model = SalNet(method, select_backend(CPU, torch.float32), options)
    for module in model.modules():
        if isinstance(module, nn.Linear):
            module.reset_parameters()  # The initial weights give nearly constant logits.
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1  # The forward pass below then sets the running statistics.
    dilated_paths = [store_directory / "r1.h5", store_directory / "r2.h5"] if method.dilated else []
    with StoreReader(store_directory / "rbd.h5", Subset("test"), CPU, dilated_paths) as reader:
        model.femn.mean, model.femn.std = reader.compute_pixel_statistics()
        episodes = reader.create_sampler(WAY, SHOT, query_count=2, seed=0).sample_episodes(3)
        run_forward_pass(model, reader, episodes.support[0], episodes.query[0])
        yield ScoringCase(model, reader, episodes)


@torch.no_grad()
def run_forward_pass(model, reader, support_indices, query_indices):
    """Return the (queries, way) logits of one episode, computed as in a training step."""
    support = model.femn.standardize_crops(*reader.read_batch(support_indices))
    query = model.femn.standardize_crops(*reader.read_batch(query_indices).drop_dilated_masks())
    return average_logits_per_class(model(support, query, WAY).logits, WAY)


@pytest.mark.parametrize("max_cache_bytes", [2**30, 1])
def test_compute_episode_logits_matches_forward_pass_of_each_episode(
    case, monkeypatch, max_cache_bytes
):
    model, reader, episodes = case
    monkeypatch.setattr("salnet_train.evaluation.feature_cache.MAX_CACHE_BYTES", max_cache_bytes)
    actual = compute_episode_logits(model, reader, episodes)
    expected = torch.stack(
        [
            run_forward_pass(model, reader, support_indices, query_indices)
            for support_indices, query_indices in zip(*episodes, strict=True)
        ]
    )
    assert expected.std() > 0.01
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_compute_episode_logits_of_query_is_independent_of_other_queries(case):
    model, reader, episodes = case
    single_query_episode = Episodes(episodes.support[:1], episodes.query[:1, :1, :1])
    actual = compute_episode_logits(model, reader, single_query_episode)
    expected = compute_episode_logits(model, reader, episodes)
    torch.testing.assert_close(actual[0, 0], expected[0, 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "compute_logits", [compute_episode_logits, compute_batch_normalized_logits]
)
def test_scoring_leaves_weights_and_buffers_unchanged(case, compute_logits):
    model, reader, episodes = case
    expected_state = deepcopy(model.train().state_dict())
    compute_logits(model, reader, Episodes(episodes.support[1:2], episodes.query[1:2]))
    torch.testing.assert_close(model.state_dict(), expected_state, atol=0, rtol=0)


def test_compute_batch_normalized_logits_normalizes_two_queries_of_each_class_together(case):
    model, reader, _ = case
    episodes = reader.create_sampler(WAY, SHOT, query_count=3, seed=0).sample_episodes(1)
    logits = compute_batch_normalized_logits(model, reader, episodes).view(WAY, 3, WAY)
    model.train()
    model.femn.training = False  # Keeps the flipped views, while all layers use batch statistics.
    expected = run_forward_pass(model, reader, episodes.support[0], episodes.query[0, :, :2])
    torch.testing.assert_close(logits[:, :2], expected.view(WAY, 2, WAY))


def test_compute_batch_normalized_logits_uses_mirrors_only_if_enabled(case):
    model, reader, episodes = case
    episodes = Episodes(episodes.support[:1], episodes.query[:1])
    uses_mirrors = model.femn.mirrors
    logits = compute_batch_normalized_logits(model, reader, episodes)
    model.femn.mirrors = False
    single_view_logits = compute_batch_normalized_logits(model, reader, episodes)
    assert torch.allclose(logits, single_view_logits) != uses_mirrors


def test_compute_accuracies_counts_queries_whose_true_class_has_highest_logit():
    predictions = torch.tensor([[0, 0, 1, 1], [0, 1, 0, 0]])  # The true classes are 0, 0, 1, 1.
    assert compute_accuracies(torch.eye(2)[predictions]).tolist() == [100, 25]


def test_compute_accuracies_with_nan_logits_raises_instead_of_returning_chance():
    with pytest.raises(InputError, match="8 of the model's 8 logits are NaN"):
        compute_accuracies(torch.full((2, 2, 2), torch.nan))
