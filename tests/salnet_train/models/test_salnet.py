"""The trainable model: its backends, its flipped views and its baselines."""

from dataclasses import fields
from itertools import product
from typing import NamedTuple

import pytest
import torch

from salnet_train.backends.base import REFERENCE_KERNELS, Backend, Kernels
from salnet_train.backends.selection import select_backend
from salnet_train.config.method import Method
from salnet_train.config.recipe import ModelOptions
from salnet_train.models.femn import Crops
from salnet_train.models.salnet import BatchLimits, SalNet, average_logits_per_class

CPU = torch.device("cpu")
MIRROR_OPTIONS = ModelOptions(pool_each_pair=True, mirrors=True)


class StepResult(NamedTuple):
    outputs: list[torch.Tensor]  # The logits and the real pairs.
    statistics: list[torch.Tensor]  # The running statistics after the step.
    gradients: list[torch.Tensor]


def create_crops(tensor, dilated=False):
    """Split `tensor` into foregrounds, backgrounds and, if `dilated`, dilated backgrounds."""
    return Crops(tensor[0], tensor[1], tensor[2:] if dilated else None)


def run_training_step(method, backend):
    """Run the forward and backward pass of one seeded 3-way 2-shot episode."""
    torch.manual_seed(0)
    model = SalNet(method, backend, ModelOptions()).to(backend.dtype)
    support = create_crops(torch.randn(4, 6, 20, 20, 3).to(backend.dtype), method.dilated)
    query = create_crops(torch.randn(2, 3, 20, 20, 3).to(backend.dtype))
    logits, real_pairs = model(support, query, way=3)
    scores = average_logits_per_class(logits, 3).sigmoid()
    loss = (scores - torch.eye(3)).square().mean() + real_pairs.square().mean()
    loss.backward()
    return StepResult(
        outputs=[logits, real_pairs],
        statistics=[buffer for buffer in model.buffers() if buffer.is_floating_point()],
        gradients=[parameter.grad for parameter in model.parameters()],
    )


def test_optimized_backend_matches_reference_outputs_statistics_and_gradients(
    compute_relative_error, segmented_method
):
    actual = run_training_step(segmented_method, Backend(torch.float64, optimized=True))
    expected = run_training_step(segmented_method, Backend(torch.float64))
    assert compute_relative_error(actual.outputs, expected.outputs) < 1e-9
    assert compute_relative_error(actual.statistics, expected.statistics) < 1e-9
    assert compute_relative_error(actual.gradients, expected.gradients) < 1e-9


def test_fused_kernels_match_reference_outputs_and_statistics(
    compute_relative_error, segmented_method
):
    actual = run_training_step(segmented_method, select_backend(CPU, torch.float32))
    expected = run_training_step(segmented_method, Backend())
    assert compute_relative_error(actual.outputs, expected.outputs) < 1e-5
    assert compute_relative_error(actual.statistics, expected.statistics) < 1e-5


def test_fused_kernels_match_reference_gradients_at_equal_activations(
    compute_relative_error, segmented_method
):
    """With unequal activations, flipped ReLU and max-pooling decisions would dominate the error."""
    fused_backend = select_backend(CPU, torch.float32)

    def create_hybrid_operator(name):
        """Return an operator with the fused kernel's values and the reference's gradients."""

        def apply_operator(*arguments):
            reference_output = getattr(REFERENCE_KERNELS, name)(*arguments)
            fused_output = getattr(fused_backend.load_kernels(), name)(*arguments)
            return reference_output - reference_output.detach() + fused_output.detach()

        return apply_operator

    operators = {field.name: create_hybrid_operator(field.name) for field in fields(Kernels)}
    hybrid_backend = Backend(optimized=True, load_kernels=lambda: Kernels(**operators))
    actual = run_training_step(segmented_method, fused_backend).gradients
    expected = run_training_step(segmented_method, hybrid_backend).gradients
    assert compute_relative_error(actual, expected) < 1e-4


@torch.no_grad()
def assert_flip_invariance(method):
    """Assert that `mirrors` stacks two views, and that prototypes are flip-invariant only then."""
    backend = Backend(torch.float64, optimized=True)
    model = SalNet(method, backend, MIRROR_OPTIONS).double().eval()
    crops = torch.randn(3, 4, 20, 20, 3).double()
    flipped_crops = crops.flip(3)

    def compute_prototypes(tensor):
        encoded = model.femn.encode_crops(create_crops(tensor, method.dilated))
        features = torch.stack([encoded.foregrounds, *encoded.candidate_backgrounds], 1)
        return model.process_support_set(features.unflatten(0, (1, 2, 2)))

    torch.testing.assert_close(compute_prototypes(crops), compute_prototypes(flipped_crops))
    stacked_views = model.femn(create_crops(crops))

    model.femn.mirrors = False
    assert not torch.allclose(compute_prototypes(crops), compute_prototypes(flipped_crops))
    views = [model.femn(create_crops(tensor)) for tensor in (crops, flipped_crops)]
    torch.testing.assert_close(stacked_views, torch.cat(views, 1))


def test_segmented_method_with_mirrors_is_invariant_to_flips(segmented_method):
    assert_flip_invariance(segmented_method)


@pytest.mark.parametrize("network", ["unsegmented", "sosn", "plain"])
def test_whole_image_method_with_mirrors_is_invariant_to_flips(network):
    assert_flip_invariance(Method(network=network))


@torch.no_grad()
def test_relation_net_with_mirrors_averages_all_pairings_of_views():
    model = SalNet(Method(network="relation_net"), Backend(torch.float64), MIRROR_OPTIONS)
    model.double().eval()
    model.head.hidden.reset_parameters()
    support, query = torch.randn(2, 4, 46, 46, 3).double(), torch.randn(2, 3, 46, 46, 3).double()
    actual = model(Crops(*support), Crops(*query), way=2).logits

    model.femn.mirrors = False
    pairings = product((support, support.flip(3)), (query, query.flip(3)))
    pairing_logits = torch.stack(
        [
            model(Crops(*support_view), Crops(*query_view), way=2).logits
            for support_view, query_view in pairings
        ]
    )
    assert pairing_logits.std(0).min() > 1e-6
    torch.testing.assert_close(actual, pairing_logits.mean(0), atol=1e-10, rtol=0)


@pytest.mark.parametrize("empty_field", ["foregrounds", "backgrounds"])
def test_forward_with_empty_crops_gives_finite_gradients(empty_field):
    model = SalNet(Method(mixing="inter", alpha=1), select_backend(CPU), ModelOptions())
    crops = Crops(*torch.randn(2, 2, 20, 20, 3))
    getattr(crops, empty_field).zero_()
    model(crops, crops, way=2).logits.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("network", ["unsegmented", "sosn", "relation_net", "plain"])
@torch.no_grad()
def test_whole_image_method_ignores_mask(network):
    model = SalNet(Method(network=network), Backend(torch.float64), ModelOptions()).double()
    images = torch.randn(4, 48, 48, 3).double()

    def compute_logits_with_random_mask():
        masks = torch.rand(4, 48, 48, 1).double()
        crops = Crops(images * masks, images * (1 - masks))
        return model(crops, crops, way=2).logits

    expected = compute_logits_with_random_mask()
    assert expected.std() > 1e-4
    torch.testing.assert_close(compute_logits_with_random_mask(), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("network", "head_shapes"),
    [
        ("sosn", [(8, 256), (1, 8), (64, 2), (64, 64), (64, 64), (64, 64)]),
        ("relation_net", [(8, 576), (1, 8), (64, 128), (64, 64)]),
        ("plain", []),
    ],
)
def test_baseline_has_layers_of_its_paper(network, head_shapes):
    model = SalNet(Method(network=network), Backend(), ModelOptions())
    weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    backbone_shapes = [(64, 3), (64, 64), (64, 64), (64, 64)]
    assert [tuple(weight.shape[:2]) for weight in weights] == backbone_shapes + head_shapes


@pytest.mark.parametrize("head", ["protonet", "cosine"])
@pytest.mark.parametrize("pool_each_pair", [False, True])
@pytest.mark.parametrize("mirrors", [False, True])
@torch.no_grad()
def test_plain_network_prototype_is_mean_of_its_shots(head, pool_each_pair, mirrors):
    method = Method(network="plain", head=head)
    model = SalNet(method, Backend(), ModelOptions(pool_each_pair, mirrors)).eval()
    images = torch.randint(256, (6, 32, 32, 3), dtype=torch.uint8)
    features = model.extract_features(images, torch.full_like(images[..., :1], 255))
    episode_shape = 1, 2, 3
    prototypes = model.process_support_set(features.support.unflatten(0, episode_shape))
    expected = features.query.unflatten(0, episode_shape).mean(2, keepdim=True)
    torch.testing.assert_close(prototypes, expected)


@pytest.mark.parametrize("max_pair_count", [2, 7])
@torch.no_grad()
def test_compute_logits_in_chunks_matches_one_call_of_head(monkeypatch, max_pair_count):
    limits = BatchLimits(pixel_count=1, pair_count=max_pair_count)
    monkeypatch.setattr("salnet_train.models.salnet.CPU_BATCH_LIMITS", limits)
    model = SalNet(Method(network="plain"), Backend(), ModelOptions()).eval()
    prototypes, queries = torch.randn(2, 3, 1, 8), torch.randn(2, 5, 8)
    expected = model.head(prototypes[:, :, 0], queries)
    torch.testing.assert_close(model.compute_logits(prototypes, queries), expected)
