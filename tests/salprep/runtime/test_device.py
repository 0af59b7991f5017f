"""The selection of a device when a GPU is present but unusable. The GPU is simulated."""

import pytest
import torch

from salprep.runtime import device


@pytest.fixture
def simulate_gpu(monkeypatch):
    """A function that simulates a GPU on which every kernel fails with `error_message`, if set."""

    def apply_simulation(error_message):
        def launch_kernel(*_arguments, **_options):
            if error_message:
                raise RuntimeError(error_message)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla K80")
        monkeypatch.setattr(torch, "ones", launch_kernel)

    device._is_gpu_supported.cache_clear()
    yield apply_simulation
    device._is_gpu_supported.cache_clear()


def test_select_device_with_supported_gpu_returns_gpu(simulate_gpu):
    simulate_gpu(None)
    assert device.select_device().type == "cuda"


def test_select_device_with_unsupported_gpu_returns_cpu_and_logs_once(simulate_gpu, capsys):
    simulate_gpu("CUDA error: no kernel image is available for execution on the device")

    assert [device.select_device().type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().err.count("has no kernels for the GPU Tesla K80") == 1


def test_select_device_with_full_gpu_raises_error(simulate_gpu):
    simulate_gpu("CUDA error: out of memory")
    with pytest.raises(RuntimeError, match="out of memory"):
        device.select_device()
