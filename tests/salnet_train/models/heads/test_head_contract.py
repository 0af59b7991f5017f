"""The contract that every entry of HEADS must meet, for every descriptor shape it accepts."""

from contextlib import suppress
from copy import deepcopy
from itertools import product
from typing import NamedTuple

import pytest
import torch

from salnet_train.backends.base import Backend, set_backend
from salnet_train.backends.selection import select_backend
from salnet_train.config.registries import HEADS, POOLINGS
from salnet_train.models.components import create_head, create_pooling
from salnet_train.models.heads.base import Head
from salprep.errors import InputError

EPISODE_COUNT, WAY, QUERY_COUNT = 2, 2, 3
MAP_SIDE = 10
# For these widths, SimNet has 1, 2, 3 and 4 blocks with pooling.
CHANNEL_COUNTS = 8, 13, 24, 64


def list_compatible_poolings(head_name):
    """Return the name of one pooling for each descriptor shape that the head accepts."""
    names_by_shape = {}
    for pooling_name in POOLINGS.entries:
        descriptor_shape = create_pooling(pooling_name, 64).descriptor_shape
        with suppress(InputError):
            create_head(head_name, descriptor_shape)
            names_by_shape.setdefault(descriptor_shape, pooling_name)
    return list(names_by_shape.values())


CASES = [
    (head_name, pooling_name, channel_count)
    for head_name in HEADS.entries
    for pooling_name in list_compatible_poolings(head_name)
    for channel_count in CHANNEL_COUNTS
]


class HeadCase(NamedTuple):
    head: Head
    prototypes: torch.Tensor
    queries: torch.Tensor


@pytest.fixture(params=CASES, ids=lambda head_and_inputs: "-".join(map(str, head_and_inputs)))
def head_and_inputs(request, increase_sensitivity):
    """A head in training mode, and the descriptors that initialized its running statistics."""
    head_name, pooling_name, channel_count = request.param
    pooling = create_pooling(pooling_name, channel_count)
    head = create_head(head_name, pooling.descriptor_shape)
    # Maps with a mean of 0 keep second-order descriptors from saturating. Each map stacks two
    # views, the image and its horizontal flip, along the height.
    maps = torch.randn(EPISODE_COUNT, WAY + QUERY_COUNT, 2 * MAP_SIDE, MAP_SIDE, channel_count)
    prototypes, queries = (pooling(part) for part in maps.split([WAY, QUERY_COUNT], 1))
    increase_sensitivity(head)
    with torch.no_grad():
        head(prototypes, queries)
    return HeadCase(head, prototypes, queries)


def copy_with_backend(head_and_inputs, backend):
    """Return a copy that computes with `backend`, and whose inputs require gradients."""
    head = deepcopy(head_and_inputs.head).to(backend.dtype)
    set_backend(head, backend)
    prototypes = head_and_inputs.prototypes.to(backend.dtype, copy=True).requires_grad_()
    queries = head_and_inputs.queries.to(backend.dtype, copy=True).requires_grad_()
    return HeadCase(head, prototypes, queries)


def compute_logits_and_gradients(head_and_inputs):
    """Return the logits, and the gradients of both inputs and of all parameters."""
    head, prototypes, queries = head_and_inputs
    logits = head(prototypes, queries)
    return logits, torch.autograd.grad(
        logits.square().sum(), [prototypes, queries, *head.parameters()]
    )


@pytest.mark.parametrize("head_name", HEADS.entries)
def test_head_accepts_at_least_one_pooling(head_name):
    assert list_compatible_poolings(head_name)


@torch.no_grad()
def test_head_returns_one_logit_and_score_for_each_pair(head_and_inputs):
    logits = head_and_inputs.head(head_and_inputs.prototypes, head_and_inputs.queries)
    scores = head_and_inputs.head.convert_to_scores(logits)
    assert logits.shape == scores.shape == (EPISODE_COUNT, QUERY_COUNT, WAY)
    assert logits.std() > 1e-3
    assert 0 <= scores.min() <= scores.max() <= 1


def test_head_propagates_gradients_to_inputs_and_parameters(head_and_inputs):
    _, gradients = compute_logits_and_gradients(copy_with_backend(head_and_inputs, Backend()))
    for gradient in gradients:
        assert gradient.isfinite().all()
        assert gradient.any()


@torch.no_grad()
def test_head_in_evaluation_mode_scores_each_pair_independently(head_and_inputs):
    backend = select_backend(torch.device("cpu"), torch.float32)
    head, prototypes, queries = copy_with_backend(head_and_inputs, backend)
    logits = head.eval()(prototypes, queries)
    for episode, query_index, class_index in product(*map(range, logits.shape)):
        prototype, query = prototypes[episode, class_index], queries[episode, query_index]
        actual = head(prototype[None, None], query[None, None])[0, 0, 0]
        expected = logits[episode, query_index, class_index]
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_head_with_optimized_backend_matches_reference_logits_and_gradients(
    head_and_inputs, compute_relative_error, training
):
    head_and_inputs.head.train(training)
    actual_logits, actual_gradients = compute_logits_and_gradients(
        copy_with_backend(head_and_inputs, Backend(torch.float64, optimized=True))
    )
    expected_logits, expected_gradients = compute_logits_and_gradients(
        copy_with_backend(head_and_inputs, Backend(torch.float64))
    )
    assert compute_relative_error([actual_logits], [expected_logits]) < 1e-9
    assert compute_relative_error(actual_gradients, expected_gradients) < 1e-9


@pytest.mark.parametrize("training", [False, True])
@torch.no_grad()
def test_head_with_fused_kernels_matches_reference_logits(
    head_and_inputs, compute_relative_error, training
):
    head, prototypes, queries = head_and_inputs
    head.train(training)
    fused_head = copy_with_backend(
        head_and_inputs, select_backend(torch.device("cpu"), torch.float32)
    ).head
    actual, expected = fused_head(prototypes, queries), head(prototypes, queries)
    assert compute_relative_error([actual], [expected]) < 1e-4
