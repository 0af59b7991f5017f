"""The `Backend`, which decides the dtype and the operators that a model computes with."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from salnet_train.backends import reference

KERNEL_CHANNELS = 64  # The only number of channels that the fused kernels support.

type StepFunction = Callable[..., Tensor]


@dataclass(frozen=True)
class Kernels:
    """An implementation of each operator. The defaults are those of `backends.reference`."""

    convolve: Callable[[Tensor, Tensor, int], Tensor] = reference.convolve
    # This operator is for 3×3 filters with more than KERNEL_CHANNELS output channels.
    convolve_wide: Callable[[Tensor, Tensor, int], Tensor] = reference.convolve
    apply_norm_relu: reference.NormRelu = reference.apply_norm_relu
    apply_stem: Callable[[Tensor, Tensor, nn.BatchNorm2d, torch.dtype], Tensor] = (
        reference.apply_stem
    )
    pool_pairs: Callable[[Tensor, Tensor], Tensor] = reference.pool_pairs


REFERENCE_KERNELS = Kernels()


@dataclass(frozen=True)
class Backend:
    """How a model computes. All backends give the same results, apart from rounding.

    `Backend()` is plain float32 PyTorch, and `select_backend` returns the fastest one.

    Attributes:
        dtype: The dtype of feature maps.
        optimized: Whether to store maps channels-last, and to convolve the terms of a pairwise sum
            once each instead of convolving every sum.
        load_kernels: Returns the operators to use for the shapes that fused kernels support. It is
            called on first use, because importing Numba or Triton is slow.
        capture_step: Wraps a training step that will run many times with the same shapes.
    """

    dtype: torch.dtype = torch.float32
    optimized: bool = False
    load_kernels: Callable[[], Kernels] = lambda: REFERENCE_KERNELS
    capture_step: Callable[[StepFunction], StepFunction] = lambda step: step

    def convolve(self, maps: Tensor, weight: Tensor, padding: int = 0) -> Tensor:
        """Compute `reference.convolve`, with a fused kernel if it supports the shapes."""
        if weight.shape[0] > KERNEL_CHANNELS and weight.shape[2:] == (3, 3):
            return self.load_kernels().convolve_wide(maps, weight, padding)
        is_supported = weight.shape == (KERNEL_CHANNELS, KERNEL_CHANNELS, 3, 3)
        return self._select_kernels(is_supported).convolve(maps, weight, padding)

    def apply_norm_relu(self, maps: Tensor, norm: nn.BatchNorm2d, pool: bool) -> Tensor:
        """Compute `reference.apply_norm_relu`, with a fused kernel if it supports the shapes."""
        is_supported = norm.num_features == KERNEL_CHANNELS
        return self._select_kernels(is_supported).apply_norm_relu(maps, norm, pool)

    def apply_stem(self, images: Tensor, weight: Tensor, norm: nn.BatchNorm2d) -> Tensor:
        """Compute `reference.apply_stem`, with a fused kernel if it supports the shapes."""
        is_supported = weight.shape == (KERNEL_CHANNELS, 3, 3, 3)
        return self._select_kernels(is_supported).apply_stem(images, weight, norm, self.dtype)

    def pool_pairs(self, class_maps: Tensor, query_maps: Tensor) -> Tensor:
        """Compute `reference.pool_pairs`, with a fused kernel if it supports the shapes."""
        height, width, channel_count = class_maps.shape[2:]
        is_supported = channel_count == KERNEL_CHANNELS and height % 2 == width % 2 == 0
        return self._select_kernels(is_supported).pool_pairs(class_maps, query_maps)

    def _select_kernels(self, is_supported: bool) -> Kernels:
        """Return `load_kernels()` if the shapes are supported, and otherwise REFERENCE_KERNELS."""
        return self.load_kernels() if is_supported else REFERENCE_KERNELS


class BackendModule(nn.Module):
    """A module that computes with a backend. It uses `Backend()` until `set_backend` is called."""

    backend = Backend()


def set_backend(module: nn.Module, backend: Backend) -> None:
    """Make every `BackendModule` in `module`, including itself, compute with `backend`."""
    for submodule in module.modules():
        if isinstance(submodule, BackendModule):
            submodule.backend = backend
