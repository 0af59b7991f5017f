"""Capture and replay of a training step as a CUDA graph.

The networks are so small that launching a kernel from Python takes longer than running the kernel.
A CUDA graph records the kernel launches of one step, and then repeats them with a single call.
"""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

_WARMUP_STEP_COUNT = 3


@contextmanager
def _enable_cudnn_benchmark() -> Iterator[None]:
    """Enable cuDNN's benchmark mode within the context, and restore the previous mode on exit.

    In benchmark mode, cuDNN times its algorithms for each new shape and selects the fastest. With
    the algorithms that cuDNN's default heuristics select, a step takes about 50% longer.
    """
    previous_setting = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = previous_setting


class _CapturedStep(NamedTuple):
    """A CUDA graph, and the tensors that each replay reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class CudaGraphStep:
    """Wraps a step function, and replays it as a CUDA graph after a few warm-up calls.

    The warm-up calls run eagerly, so that one-time allocations and cuDNN's algorithm selection
    happen before the capture. A replay runs none of the function's Python code.

    Each combination of input shapes has its own warm-up calls and its own graph. The graphs never
    run concurrently, so they share one memory pool.

    Args:
        step: A function that takes CUDA tensors and returns a CUDA tensor. The dtypes of its
            arguments must be the same in every call.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step = step
        self._stream = torch.cuda.Stream()
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._call_counts: Counter[tuple[torch.Size, ...]] = Counter()
        self._captured_steps: dict[tuple[torch.Size, ...], _CapturedStep] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Run one step on `inputs`, and return its output."""
        shapes = tuple(tensor.shape for tensor in inputs)
        self._call_counts[shapes] += 1
        if self._call_counts[shapes] <= _WARMUP_STEP_COUNT:
            return self._run_warmup_step(inputs)
        if shapes not in self._captured_steps:
            self._captured_steps[shapes] = self._capture_step(inputs)
        graph, static_inputs, static_output = self._captured_steps[shapes]
        for static_input, tensor in zip(static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        graph.replay()
        return static_output.clone()  # The next replay overwrites `static_output`.

    def _run_warmup_step(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Run the step eagerly on `inputs`, on the stream that the capture will use."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), _enable_cudnn_benchmark():
            output = self._step(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return output

    def _capture_step(self, inputs: tuple[Tensor, ...]) -> _CapturedStep:
        """Record the step's kernel launches on copies of `inputs`, without running the kernels."""
        # Collect garbage now, because freeing an earlier CUDA graph during the capture would
        # invalidate the capture.
        gc.collect()
        graph = torch.cuda.CUDAGraph()
        static_inputs = [tensor.clone() for tensor in inputs]
        with torch.cuda.graph(graph, self._memory_pool, self._stream):
            static_output = self._step(*static_inputs)
        return _CapturedStep(graph, static_inputs, static_output)
