"""Saving, restoring and deleting checkpoints."""

import random

import numpy as np
import pytest
import torch

from salprep.errors import CorruptFileError, DivergenceError, InputError
from salprep.learning.checkpoint import Checkpoint, TensorDict
from salprep.learning.checkpoint_paths import list_checkpoints


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "weights[1].safetensors"  # The brackets must not act as a glob pattern.


def save_checkpoint(output_path, cache_key="key", value=1.0):
    checkpoint = Checkpoint(output_path, cache_key)
    checkpoint.save_state({"tensors": TensorDict(value=torch.tensor(value))}, {"global_step": 3})
    return checkpoint


def restore_tensors(checkpoint):
    tensors = TensorDict()
    checkpoint.restore_state({"tensors": tensors})
    return tensors


def sample_global_generators():
    return random.random(), np.random.rand(), torch.rand(()).item()  # noqa: NPY002


def test_checkpoint_with_same_key_restores_components_and_metadata(output_path, capsys):
    save_checkpoint(output_path)
    checkpoint = Checkpoint(output_path, "key")
    assert checkpoint.metadata == {"global_step": 3}
    assert restore_tensors(checkpoint) == {"value": 1}
    assert f"Resuming from {checkpoint.path}" in capsys.readouterr().out


def test_checkpoint_restores_all_global_random_generators(output_path):
    save_checkpoint(output_path)
    expected = sample_global_generators()
    restore_tensors(Checkpoint(output_path, "key"))
    assert sample_global_generators() == expected


def test_checkpoint_with_other_key_restores_nothing_and_reports_restart(output_path, capsys):
    stale_path = save_checkpoint(output_path).path
    checkpoint = Checkpoint(output_path, "other key")
    assert checkpoint.metadata == restore_tensors(checkpoint) == {}
    assert f"{stale_path} does not match" in capsys.readouterr().out


def test_save_with_nan_raises_and_keeps_previous_checkpoint(output_path):
    save_checkpoint(output_path)
    with pytest.raises(DivergenceError, match="NaN or infinite"):
        save_checkpoint(output_path, value=torch.nan)
    assert restore_tensors(Checkpoint(output_path, "key")) == {"value": 1}


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04", bytes(64), b"some text", b"hello"])
def test_checkpoint_with_corrupt_file_raises_with_path(output_path, content):
    path = save_checkpoint(output_path).path
    path.write_bytes(content)
    with pytest.raises(CorruptFileError, match="is truncated or corrupt") as error_info:
        Checkpoint(output_path, "key")
    assert str(path) in str(error_info.value)


@pytest.mark.parametrize("keep_latest", [False, True])
def test_remove_files_deletes_only_checkpoints_of_its_output(output_path, tmp_path, keep_latest):
    unrelated_path = save_checkpoint(tmp_path / "other.safetensors").path
    save_checkpoint(output_path, "stale key")
    checkpoint = save_checkpoint(output_path)
    checkpoint.remove_files(keep_latest)
    assert list_checkpoints(output_path) == ([checkpoint.path] if keep_latest else [])
    assert unrelated_path.exists()


def test_remove_files_keeps_checkpoint_of_output_with_same_stem(tmp_path):
    checkpoint = save_checkpoint(tmp_path / "mnl.safetensors")
    save_checkpoint(tmp_path / "mnl.h5").remove_files(keep_latest=False)
    assert list(tmp_path.iterdir()) == [checkpoint.path]


@pytest.mark.parametrize(("interval", "expected"), [("0", True), ("inf", False)])
def test_is_due_follows_interval_variable(output_path, monkeypatch, interval, expected):
    monkeypatch.setenv("SALNET_CHECKPOINT_SECONDS", interval)
    assert Checkpoint(output_path, "key").is_due == expected


def test_checkpoint_with_non_numeric_interval_raises_with_value(output_path, monkeypatch):
    monkeypatch.setenv("SALNET_CHECKPOINT_SECONDS", "often")
    with pytest.raises(InputError, match="SALNET_CHECKPOINT_SECONDS must be a number, not 'often'"):
        Checkpoint(output_path, "key")
