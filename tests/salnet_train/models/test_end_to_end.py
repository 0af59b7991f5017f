"""Training and evaluating other backbones, poolings and heads through the commands."""

import csv
import json

import pytest
import torch

from salprep.errors import InputError
from salprep.learning.weights import read_weights

MIN_ACCURACY = 55  # Chance is 33% in these 3-way episodes.

USER_COMPONENTS = """
    class NarrowBackbone(nn.Module):
        out_channels = 24

        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2d(3, 16, 3, stride=2)
            self.stem_norm = nn.BatchNorm2d(16)
            self.body = nn.Conv2d(16, 24, 3, stride=2)
            self.body_norm = nn.BatchNorm2d(24)

        def forward(self, images):
            maps = self.stem_norm(self.stem(images)).relu()
            return self.body_norm(self.body(maps)).relu()

    class ScaledMeanPooling(salnet.Pooling):
        def __init__(self, channel_count):
            super().__init__(channel_count)
            self.scale = nn.Parameter(torch.ones(channel_count))

        @property
        def descriptor_shape(self):
            return (self.channel_count,)

        def forward(self, maps):
            return self.scale * maps.mean((-3, -2))

    class ManhattanHead(salnet.Head):
        def __init__(self, descriptor_shape):
            super().__init__(descriptor_shape)
            self.scale = nn.Parameter(torch.ones(descriptor_shape))

        def forward(self, prototypes, queries):
            return -(self.scale * (queries[:, :, None] - prototypes[:, None]).abs()).sum(3)
"""
IMPORT_PATHS = {
    "backbone": "user_plugin:NarrowBackbone",
    "pooling": "user_plugin:ScaledMeanPooling",
    "head": "user_plugin:ManhattanHead",
}


@pytest.fixture
def train_run(run_salnet, store_directory, tmp_path):
    """A function that trains a run with the `components` settings, and returns its directory."""

    def run_command(*options, step_count, components=None, name="trained", learning_rate=0.02):
        overrides = {
            "hallucination": components or {},
            "episodic": {"steps": step_count, "queries": 2, "rate": learning_rate},
            "validation": {"every": 20, "episodes": 2, "queries": 1},
        }
        run_directory = tmp_path / name
        store_path = store_directory / "rbd.h5"
        run_salnet("train", store_path, run_directory, f"--settings={overrides}", *options)
        return run_directory

    return run_command


@pytest.fixture
def evaluate_run(run_salnet, store_directory, tmp_path):
    """A function that returns a run's accuracy on the test classes."""

    def measure_accuracy(run_directory):
        output_path = tmp_path / "test.json"
        options = "--way=3", "--episodes=30", "--queries=2"
        run_salnet("evaluate", run_directory, store_directory / "rbd.h5", output_path, *options)
        return json.loads(output_path.read_text())["row"]["accuracy"]

    return measure_accuracy


def read_run_weights(run_directory):
    weights, _ = read_weights(run_directory / "weights.safetensors", "salnet")
    return weights


def read_final_loss(run_directory):
    """Return the mean loss of the run's last 20 steps."""
    *_, last_row = csv.DictReader((run_directory / "curve.csv").read_text().splitlines())
    return float(last_row["loss"])


def assert_muon_updated_body_filters(run_directory):
    """Assert that the run's checkpoint has Muon state, and no Adam state, for `body.weight`."""
    (checkpoint_path,) = run_directory.glob("*.checkpoint")
    state = torch.load(checkpoint_path, "cpu")["components"]["optimizer"]
    adam_shapes = {moments["exp_avg"].shape for moments in state["adam"].values()}
    assert (24, 16, 3, 3) not in adam_shapes
    assert (16, 3, 3, 3) in adam_shapes  # Adam updates the stem, which has 3 input channels.
    momentum_by_shape = {momentum.shape: momentum for momentum in state["muon"].values()}
    # There is one matrix for the foreground's backbone and one for the background's.
    assert momentum_by_shape[2, 24, 16 * 3 * 3].flatten(1).any(1).all()


def test_user_backbone_of_other_width_trains_with_muon_and_exceeds_chance_accuracy(
    run_salnet, store_directory, tmp_path, write_plugin, train_run, evaluate_run
):
    write_plugin(USER_COMPONENTS)
    components = {"backbone": IMPORT_PATHS["backbone"]}
    pretraining_directory = tmp_path / "pretrained"
    overrides = {"architecture": components, "pretraining": {"steps": 60, "batch_size": 16}}
    run_salnet(
        "pretrain",
        store_directory / "rbd.h5",
        pretraining_directory,
        f"--settings={overrides}",
        "--keep-checkpoint",
    )
    run_directory = train_run(
        f"--start={pretraining_directory}",
        f"--teacher={pretraining_directory}",
        "--way=3",
        "--keep-checkpoint",
        step_count=60,
        components=components,
    )

    assert evaluate_run(run_directory) > MIN_ACCURACY
    method = json.loads((run_directory / "run.json").read_text())["settings"]["hallucination"]
    assert (method["network"], method["mixing"]) == ("salnet", "inter")
    weights = read_run_weights(run_directory)
    assert weights["femn.mixer.first.weight"].shape == (24, 24, 3, 3)
    assert weights["simnet.first.weight"].shape == (64, 2, 3, 3)

    assert_muon_updated_body_filters(pretraining_directory)
    assert_muon_updated_body_filters(run_directory)
    key = "femn.foreground.body.weight"
    assert not torch.equal(weights[key], read_run_weights(pretraining_directory)[key])


@pytest.mark.parametrize("method_name", ["protonet", "cosine"])
def test_metric_method_reduces_loss_and_exceeds_chance_accuracy(
    train_run, evaluate_run, method_name
):
    options = f"--method={method_name}", "--way=8"  # With 3 ways, the loss starts close to 0.
    run_directory = train_run(*options, step_count=40)
    assert evaluate_run(run_directory) > MIN_ACCURACY
    # Even a random backbone separates the demo's colours, so accuracy does not prove learning.
    # The control run takes the same episodes with a negligible learning rate.
    control_directory = train_run(*options, step_count=40, name="control", learning_rate=1e-4)
    assert read_final_loss(run_directory) < 0.8 * read_final_loss(control_directory)


def test_user_pooling_and_head_are_trained_and_exceed_chance_accuracy(
    write_plugin, train_run, evaluate_run
):
    write_plugin(USER_COMPONENTS)
    run_directory = train_run(
        "--method=inter_plain", "--way=3", step_count=40, components=IMPORT_PATHS
    )
    assert evaluate_run(run_directory) > MIN_ACCURACY
    weights = read_run_weights(run_directory)
    assert (weights["femn.pooling.scale"] != 1).all()
    assert (weights["simnet.scale"] != 1).all()


@pytest.mark.parametrize("setting", IMPORT_PATHS)
def test_evaluate_after_plugin_edit_raises_with_import_path(
    write_plugin, train_run, evaluate_run, setting
):
    plugin_path = write_plugin(USER_COMPONENTS)
    components = {setting: IMPORT_PATHS[setting]}
    run_directory = train_run("--method=cosine", step_count=1, components=components)
    assert evaluate_run(run_directory) > 0
    plugin_path.write_text(plugin_path.read_text() + "# An edit.\n")
    with pytest.raises(InputError, match=f"source file of {IMPORT_PATHS[setting]} has changed"):
        evaluate_run(run_directory)
