"""Reading and writing weights files."""

import pytest
import torch

from salprep.errors import CorruptFileError, DivergenceError, InputError
from salprep.learning.weights import read_weights, write_weights

STATE = {"transposed": torch.arange(6.0).view(2, 3).T, "count": torch.tensor(7)}
SETTINGS = {"size": 84, "backbone": "conv4"}


@pytest.fixture
def weights_path(tmp_path):
    path = tmp_path / "weights.safetensors"
    write_weights(path, "mnl", STATE, SETTINGS)
    return path


def test_read_weights_returns_written_tensors_and_settings(weights_path):
    state, settings = read_weights(weights_path, "mnl")
    torch.testing.assert_close(state, STATE, atol=0, rtol=0)
    assert settings == SETTINGS


def test_read_weights_of_other_kind_raises_with_expected_kind(weights_path):
    with pytest.raises(InputError, match="rfcn"):
        read_weights(weights_path, "rfcn")


def test_read_weights_of_truncated_file_raises_with_path(weights_path):
    weights_path.write_bytes(weights_path.read_bytes()[:-1])
    with pytest.raises(CorruptFileError, match=f"{weights_path.name} is truncated or corrupt"):
        read_weights(weights_path, "mnl")


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_write_weights_with_non_finite_value_raises_and_keeps_existing_file(weights_path, value):
    expected = weights_path.read_bytes()
    with pytest.raises(DivergenceError, match="was not written"):
        write_weights(weights_path, "mnl", {"weight": torch.tensor(value)}, SETTINGS)
    assert weights_path.read_bytes() == expected
