"""Tests that compare each fused kernel with its reference operator.

The tests compare outputs, gradients and running statistics. Without a GPU, the Triton kernels run
in Triton's interpreter.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import pytest
import torch

from salnet_train.backends import reference
from salnet_train.backends.cpu import norm as cpu_norm
from salnet_train.backends.cpu import pairs as cpu_pairs
from salnet_train.backends.cpu import wide_convolution
from salnet_train.backends.cpu.convolution import convolve
from salnet_train.backends.cpu.stem import apply_stem

MAX_RELATIVE_ERRORS = {torch.float32: 1e-5, torch.bfloat16: 4e-3}

parametrize_dtype = pytest.mark.parametrize("dtype", list(MAX_RELATIVE_ERRORS), ids=str)


class Operators(NamedTuple):
    """The operators that both Numba and Triton implement. They take and return CPU tensors."""

    apply_norm_relu: Callable
    pool_pairs: Callable


def create_triton_operators():
    """Return Triton's operators, wrapped to copy tensors to and from a GPU if one exists."""
    from salnet_train.backends.cuda import norm as cuda_norm
    from salnet_train.backends.cuda import pairs as cuda_pairs

    device = "cuda" if torch.cuda.is_available() else "cpu"

    def apply_norm_relu(inputs, norm, pool):
        return cuda_norm.apply_norm_relu(inputs.to(device), norm.to(device), pool).cpu()

    def pool_pairs(class_maps, query_maps):
        return cuda_pairs.pool_pairs(class_maps.to(device), query_maps.to(device)).cpu()

    return Operators(apply_norm_relu, pool_pairs)


def run_forward_and_backward(operator, *arguments):
    """Call `operator` on copies of `arguments`, and backpropagate a fixed random gradient.

    Returns:
        A dict of tensors, by name: the output, the gradient of each argument that requires one,
        and the gradients and running statistics of a batch normalisation argument.
    """
    arguments = deepcopy(arguments)
    output = operator(*arguments)
    grad_output = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    # Rounding to bfloat16 first gives the same gradient to outputs of every dtype.
    output.backward(grad_output.bfloat16().to(output.dtype))

    results = {"output": output}
    for index, argument in enumerate(arguments):
        if isinstance(argument, torch.Tensor) and argument.requires_grad:
            results[f"grad_argument_{index}"] = argument.grad
        elif isinstance(argument, torch.nn.BatchNorm2d):
            results["grad_norm_weight"] = argument.weight.grad
            results["grad_norm_bias"] = argument.bias.grad
            results["running_mean"] = argument.running_mean
            results["running_var"] = argument.running_var
    return results


def create_leaf_tensor(tensor, dtype):
    """Return the values of `tensor` in `dtype`, as a leaf tensor that requires a gradient."""
    return tensor.detach().to(dtype).requires_grad_()


@pytest.fixture
def dtype():
    """The default dtype, for the tests that are not parametrized by dtype."""
    return torch.float32


@pytest.fixture(params=["numba", "triton"])
def operators(request, dtype):
    """The operators of each kernel library, for inputs of `dtype`."""
    if request.param == "numba":
        return Operators(cpu_norm.apply_norm_relu, cpu_pairs.pool_pairs)
    pytest.importorskip("triton")
    if dtype == torch.bfloat16 and not torch.cuda.is_available():
        pytest.skip("Triton's interpreter does not round bfloat16 as a GPU does")
    return create_triton_operators()


@pytest.fixture(params=["training", "evaluation"])
def norm(request, rng):
    """A batch normalisation layer in each mode. About half of its random weights are negative."""
    layer = torch.nn.BatchNorm2d(64).train(request.param == "training")
    for tensor in (layer.weight, layer.bias, layer.running_mean):
        tensor.data.normal_()
    layer.running_var.uniform_(0.5, 2)
    return layer


@pytest.fixture
def assert_results_close(compute_relative_error):
    """A function that asserts that two results of `run_forward_and_backward` are close."""

    def assert_close(actual, expected, max_error):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert compute_relative_error([actual[name]], [expected[name]]) < max_error, name

    return assert_close


@parametrize_dtype
@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("shape", [(3, 8, 6), (2, 7, 9), (5, 2, 3), (2, 13, 12)], ids=str)
def test_apply_norm_relu_on_random_maps_matches_reference(
    operators, norm, assert_results_close, dtype, pool, shape
):
    inputs = create_leaf_tensor(torch.randn(*shape, 64) + 0.5, dtype)
    reference_inputs = create_leaf_tensor(inputs, torch.float32)

    actual = run_forward_and_backward(operators.apply_norm_relu, inputs, norm, pool)
    expected = run_forward_and_backward(reference.apply_norm_relu, reference_inputs, norm, pool)

    assert_results_close(actual, expected, MAX_RELATIVE_ERRORS[dtype])


@pytest.mark.cuda
@pytest.mark.parametrize("pool", [False, True])
def test_apply_norm_relu_with_more_blocks_than_programs_matches_reference(
    operators, norm, assert_results_close, compute_relative_error, pool
):
    inputs = (torch.randn(40, 45, 47, 64) + 0.5).requires_grad_()

    actual = run_forward_and_backward(operators.apply_norm_relu, inputs, norm, pool)
    expected = run_forward_and_backward(reference.apply_norm_relu, inputs, norm, pool)

    assert compute_relative_error([actual["output"]], [expected["output"]]) < 1e-5
    # Rounding changes the sign of a few of the five million ReLU inputs. The gradients of those
    # inputs change completely, so the gradients need a larger tolerance than the output.
    assert_results_close(actual, expected, max_error=2e-3)


def test_apply_norm_relu_with_nan_inputs_returns_nan(operators):
    inputs = torch.full((1, 2, 2, 64), torch.nan)

    outputs = operators.apply_norm_relu(inputs, torch.nn.BatchNorm2d(64), pool=True)

    assert outputs.isnan().all()


@parametrize_dtype
@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize(
    "shape", [(1, 3, 3), (3, 6, 4), (2, 8, 10), (5, 19, 13), (37, 5, 7), (1, 4, 150)], ids=str
)
def test_convolve_on_random_maps_matches_float64_reference(
    rng, assert_results_close, dtype, padding, shape
):
    inputs = create_leaf_tensor(torch.randn(*shape, 64).relu(), dtype)
    weight = torch.randn(64, 64, 3, 3, requires_grad=True)
    reference_tensors = [create_leaf_tensor(tensor, torch.float64) for tensor in (inputs, weight)]

    actual = run_forward_and_backward(convolve, inputs, weight, padding)
    expected = run_forward_and_backward(reference.convolve, *reference_tensors, padding)

    assert_results_close(actual, expected, MAX_RELATIVE_ERRORS[dtype])


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("shape", [(1, 3, 3), (3, 10, 7), (40, 21, 21)], ids=str)
def test_wide_convolve_on_random_maps_matches_float64_reference(
    rng, assert_results_close, padding, shape
):
    inputs = create_leaf_tensor(torch.randn(*shape, 5), torch.float32)
    weight = torch.randn(70, 5, 3, 3, requires_grad=True)
    reference_tensors = [create_leaf_tensor(tensor, torch.float64) for tensor in (inputs, weight)]

    actual = run_forward_and_backward(wide_convolution.convolve, inputs, weight, padding)
    expected = run_forward_and_backward(reference.convolve, *reference_tensors, padding)

    assert_results_close(actual, expected, MAX_RELATIVE_ERRORS[torch.float32])


def test_convolve_with_one_nan_image_leaves_next_image_unchanged(rng):
    inputs = torch.randn(9, 7, 7, 64)
    inputs[3] = torch.nan
    weight = torch.randn(64, 64, 3, 3)

    outputs = convolve(inputs, weight, padding=1)

    assert outputs[3].isnan().all()
    assert torch.equal(outputs[4:5], convolve(inputs[4:5], weight, padding=1))


@pytest.mark.parametrize(
    ("input_shape", "dtype", "weight_shape", "message"),
    [
        ((1, 4, 4, 64), torch.float64, (64, 64, 3, 3), "bfloat16, but has torch.float64"),
        ((1, 4, 4, 32), torch.float32, (64, 64, 3, 3), "64 channels, but has 32"),
        ((1, 4, 4, 64), torch.float32, (64, 64, 1, 1), r"but has \(64, 64, 1, 1\)"),
        (
            (1, 2, 4, 64),
            torch.float32,
            (64, 64, 3, 3),
            "but got 2×4 before padding, with padding=0",
        ),
    ],
    ids=["dtype", "channel_count", "weight_shape", "map_size"],
)
def test_convolve_with_unsupported_argument_raises_value_error(
    input_shape, dtype, weight_shape, message
):
    with pytest.raises(ValueError, match=message):
        convolve(torch.zeros(input_shape, dtype=dtype), torch.zeros(weight_shape))


@parametrize_dtype
@pytest.mark.parametrize("shape", [(3, 16, 16), (2, 11, 13), (1, 8, 6)], ids=str)
def test_apply_stem_on_masked_images_matches_reference(
    norm, assert_results_close, compute_relative_error, dtype, shape
):
    images = torch.randn(*shape, 3)
    images[:, :5] = 0  # In a masked region, the four pixels of each pooling window are equal.
    weight = (torch.randn(64, 3, 3, 3) / 4).requires_grad_()

    actual = run_forward_and_backward(apply_stem, images, weight, norm, dtype)
    expected = run_forward_and_backward(reference.apply_stem, images, weight, norm, torch.float32)

    max_error = MAX_RELATIVE_ERRORS[dtype]
    assert compute_relative_error([actual["output"]], [expected["output"]]) < max_error
    # Rounding the pooled maps to bfloat16 changes the sign of a few ReLU inputs. The gradients of
    # those inputs change completely, so the gradients need a larger tolerance than the output.
    assert_results_close(actual, expected, max_error if dtype == torch.float32 else 0.05)


def test_apply_stem_with_images_that_require_grad_raises_not_implemented_error():
    images = torch.zeros(1, 8, 8, 3, requires_grad=True)

    with pytest.raises(NotImplementedError, match="requires_grad must be False"):
        apply_stem(images, torch.zeros(64, 3, 3, 3), torch.nn.BatchNorm2d(64), torch.float32)


@parametrize_dtype
@pytest.mark.parametrize(("episode_count", "way", "query_count"), [(1, 5, 7), (3, 2, 1)])
def test_pool_pairs_on_random_maps_matches_reference(
    operators, rng, assert_results_close, dtype, episode_count, way, query_count
):
    class_maps = create_leaf_tensor(torch.randn(episode_count, way, 6, 8, 64), dtype)
    query_maps = create_leaf_tensor(torch.randn(episode_count, query_count, 6, 8, 64), dtype)
    reference_maps = [create_leaf_tensor(maps, torch.float32) for maps in (class_maps, query_maps)]

    actual = run_forward_and_backward(operators.pool_pairs, class_maps, query_maps)
    expected = run_forward_and_backward(reference.pool_pairs, *reference_maps)

    assert_results_close(actual, expected, MAX_RELATIVE_ERRORS[dtype])


@pytest.mark.parametrize(("height", "width"), [(3, 4), (4, 3)])
def test_pool_pairs_with_odd_map_size_raises_value_error(operators, height, width):
    maps = torch.zeros(1, 1, height, width, 64)

    with pytest.raises(ValueError, match=f"even height and width, but is {height}×{width}"):
        operators.pool_pairs(maps, maps)
