"""Conversion of weights in the format of the authors' release into a run."""

import json
import pickle
from pathlib import Path

import pytest
import torch
from torch import nn

from salnet_train.config.protocol import PROTOCOLS
from salnet_train.config.recipe import EvaluationConfig
from salnet_train.evaluation.evaluate import evaluate_run
from salnet_train.runs.authors import import_release
from salprep.errors import InputError
from salprep.learning.weights import read_weights

INPUT_CHANNELS_BY_NETWORK = {
    "foreground_encoder": [3, 64, 64, 64],
    "background_encoder": [3, 64, 64, 64],
    "mixture_network": [64, 64, 64, 64],
    "relation_network": [2, 64, 64, 64, 64],
}
MIXER_FILE = "mini_mixture_network_3way_2shot.pkl"
INVALID_MIXER_MESSAGE = "is not a valid state dict of the network mixture_network"


class FileCreatingPayload:
    """An object whose pickle creates the file `executed` if it is loaded without restrictions."""

    def __reduce__(self):
        return Path.touch, (Path("executed"),)


def write_random_release(directory):
    """Write random weights for a 3-way 2-shot model, with the release's keys and file format."""
    torch.manual_seed(0)
    for network_name, input_channels in INPUT_CHANNELS_BY_NETWORK.items():
        layers = nn.ModuleDict()
        for layer_number, channel_count in enumerate(input_channels, 1):
            convolution = nn.Conv2d(channel_count, 64, kernel_size=2 if layer_number == 5 else 3)
            layers[f"layer{layer_number}"] = nn.Sequential(convolution, nn.BatchNorm2d(64))
        if network_name == "relation_network":
            layers.update({"fc1": nn.Linear(64, 8), "fc2": nn.Linear(8, 1)})
        path = directory / f"mini_{network_name}_3way_2shot.pkl"
        torch.save(layers.state_dict(), path, _use_new_zipfile_serialization=False)


@pytest.fixture
def release_directory(tmp_path):
    write_random_release(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def imported_run(store_directory, tmp_path_factory):
    """The directory of an imported run. Its parent directory holds the release."""
    directory = tmp_path_factory.mktemp("release")
    write_random_release(directory)
    import_release(directory, store_directory / "rbd.h5", directory / "run", episode_count=2)
    return directory / "run"


def test_import_release_copies_convolution_weights(imported_run):
    weights, _ = read_weights(imported_run / "weights.safetensors", "salnet")
    released_weights = torch.load(imported_run.parent / MIXER_FILE, weights_only=False)
    assert torch.equal(weights["femn.mixer.rest.2.weight"], released_weights["layer4.0.weight"])


def test_import_release_reestimates_running_statistics(imported_run):
    weights, _ = read_weights(imported_run / "weights.safetensors", "salnet")
    assert not torch.equal(weights["femn.mixer.first.norm.running_var"], torch.ones(64))


def test_import_release_records_training_and_validation_classes(imported_run, demo_directory):
    class_directories = [*demo_directory.glob("train/*"), *demo_directory.glob("val/*")]
    record = json.loads((imported_run / "run.json").read_text())
    assert record["classes"] == sorted(path.name for path in class_directories)


@pytest.mark.parametrize(
    ("requested_protocol", "expected_protocol"), [("inductive", "trainval"), ("authors", "authors")]
)
def test_evaluate_run_with_imported_run_reports_training_on_validation_classes(
    imported_run, store_directory, tmp_path, requested_protocol, expected_protocol
):
    row = evaluate_run(
        imported_run,
        store_directory / "rbd.h5",
        tmp_path / "test.json",
        EvaluationConfig(episodes=2, queries=1),
        protocol=PROTOCOLS[requested_protocol],
    )
    assert (row["way"], row["shot"], row["protocol"]) == (3, 2, expected_protocol)


def test_import_release_with_truncated_file_raises_input_error(release_directory, store_directory):
    path = release_directory / MIXER_FILE
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match=INVALID_MIXER_MESSAGE):
        import_release(release_directory, store_directory / "rbd.h5", release_directory / "run")


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>", pickle.dumps(FileCreatingPayload(), protocol=2)],
    ids=["empty", "html", "executable_pickle"],
)
def test_import_release_with_invalid_content_raises_input_error_and_executes_nothing(
    release_directory, store_directory, monkeypatch, content
):
    monkeypatch.chdir(release_directory)
    Path(MIXER_FILE).write_bytes(content)
    with pytest.raises(InputError, match=INVALID_MIXER_MESSAGE):
        import_release(release_directory, store_directory / "rbd.h5", release_directory / "run")
    assert not Path("executed").exists()


@pytest.mark.parametrize("method_name", ["sosn", "dinov2"])
def test_import_release_with_method_of_other_network_raises_input_error(
    release_directory, store_directory, method_name
):
    with pytest.raises(InputError, match=f"--method {method_name} does not have SalNet's networks"):
        import_release(
            release_directory, store_directory / "rbd.h5", release_directory / "run", method_name
        )
