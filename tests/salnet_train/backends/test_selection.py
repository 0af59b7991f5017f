"""The selection of GPU operators on a machine where Triton cannot build its driver."""

import sys

import pytest
import torch

from salnet_train.backends import selection
from salnet_train.backends.base import REFERENCE_KERNELS


@pytest.fixture(autouse=True)
def uninitialized_triton(monkeypatch, tmp_path):
    """Make Triton find a GPU and an empty cache, so that it must compile its driver."""
    triton = pytest.importorskip("triton")
    from triton.backends.nvidia import driver as nvidia_driver
    from triton.runtime.build import _find_compiler

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(nvidia_driver.CudaDriver, "is_active", lambda: True)
    monkeypatch.setattr(nvidia_driver, "library_dirs", list)
    monkeypatch.setattr(triton.runtime, "driver", type(triton.runtime.driver)())
    cached_functions = _find_compiler, selection._load_cuda_kernels
    for function in cached_functions:
        function.cache_clear()
    yield
    for function in cached_functions:
        function.cache_clear()


def select_gpu_kernels():
    return selection.select_backend(torch.device("cuda"), torch.float32).load_kernels()


def test_select_backend_without_c_compiler_uses_pytorch_operators(monkeypatch, capsys):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")

    assert select_gpu_kernels() is REFERENCE_KERNELS
    assert "Failed to find C compiler" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("compiler", "expected_message"),
    [("false", "non-zero exit status"), ("missing-compiler", "No such file")],
)
def test_select_backend_with_failing_c_compiler_uses_pytorch_operators(
    monkeypatch, capsys, compiler, expected_message
):
    monkeypatch.setenv("CC", compiler)

    assert select_gpu_kernels() is REFERENCE_KERNELS
    assert expected_message in capsys.readouterr().err


def test_select_backend_without_triton_uses_pytorch_operators(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton.runtime", None)
    assert select_gpu_kernels() is REFERENCE_KERNELS
