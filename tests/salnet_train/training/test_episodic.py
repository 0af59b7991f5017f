"""Episodic training through `salnet train`."""

import csv
import json
import re
import shutil

import h5py
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from salnet_train.training.episodic import select_best_record
from salprep.errors import InputError
from salprep.learning.weights import read_weights

SMOKE_OPTIONS = "--recipe=smoke", "--way=2"


@pytest.fixture
def train_smoke_run(run_salnet, store_directory, tmp_path):
    """A function that trains the run `name` with the recipe `smoke`, and returns its directory."""

    def run_command(name, *options, store_path=store_directory / "rbd.h5"):
        run_salnet("train", store_path, tmp_path / name, *SMOKE_OPTIONS, *options)
        return tmp_path / name

    return run_command


def read_curve_column(run_directory, column_name):
    rows = csv.DictReader((run_directory / "curve.csv").read_text().splitlines())
    return [float(row[column_name]) for row in rows]


def read_record(run_directory):
    return json.loads((run_directory / "run.json").read_text())


def test_train_records_duration_of_each_ancestor_run_once(trained_run):
    assert list(read_record(trained_run)["seconds"]) == ["pretrained", "trained"]


@pytest.mark.parametrize("metric_name", ["loss", "val_accuracy"])
def test_train_writes_same_curve_to_csv_and_tensorboard(trained_run, metric_name):
    events = EventAccumulator(str(trained_run / "tensorboard")).Reload().Scalars(metric_name)
    assert [event.step for event in events] == [20, 40, 60]
    expected = read_curve_column(trained_run, metric_name)
    assert [event.value for event in events] == pytest.approx(expected)


def test_train_with_noise_as_test_images_gives_identical_weights(
    run_salnet, train_smoke_run, store_directory, tmp_path, rng
):
    noisy_store_path = shutil.copy(store_directory / "rbd.h5", tmp_path)
    with h5py.File(noisy_store_path, "r+") as store:
        is_test_image = store["splits"].asstr()[:] == "test"
        for name in "foregrounds", "backgrounds", "masks":
            store[name][is_test_image] = rng.integers(256, size=store[name][is_test_image].shape)

    def train_weights(name, store_path):
        start_directory = tmp_path / f"{name}_start"
        run_salnet("pretrain", store_path, start_directory, "--settings={pretraining: {steps: 2}}")
        options = f"--start={start_directory}", f"--teacher={start_directory}"
        run_directory = train_smoke_run(name, *options, store_path=store_path)
        return (run_directory / "weights.safetensors").read_bytes()

    expected = train_weights("clean", store_directory / "rbd.h5")
    assert train_weights("noisy", noisy_store_path) == expected


def test_train_with_large_beta_reduces_distance_to_teacher(train_smoke_run, pretrained_run):
    overrides = {
        "hallucination": {"beta": 100},
        "episodic": {"steps": 20},
        "validation": {"every": 10},
    }
    run_directory = train_smoke_run("run", f"--teacher={pretrained_run}", f"--settings={overrides}")
    first_loss, last_loss = read_curve_column(run_directory, "loss")
    assert first_loss > last_loss > 1  # Without the TriR term, the loss of Eq. 6 is below 1.


@pytest.mark.parametrize(
    ("dilated_names", "seed"),
    [
        pytest.param(["r1.h5", "r1.h5"], 0, id="second_radius"),
        pytest.param(["r2.h5", "r2.h5"], 0, id="first_radius"),
        pytest.param(["r1.h5", "r2.h5"], 1, id="seed"),
    ],
)
def test_train_with_other_seed_or_radius_gives_other_weights(
    train_smoke_run, store_directory, pretrained_run, dilated_names, seed
):
    def train_filters(run_name, store_names, run_seed):
        run_directory = train_smoke_run(
            run_name,
            "--method=intra_dilated",
            "--shot=2",
            f"--seed={run_seed}",
            f"--teacher={pretrained_run}",
            "--settings={episodic: {steps: 2}, validation: {episodes: 2}}",
            *(f"--dilated={store_directory / name}" for name in store_names),
        )
        weights, _ = read_weights(run_directory / "weights.safetensors", "salnet")
        return weights["simnet.first.weight"]

    baseline_filters = train_filters("baseline", ["r1.h5", "r2.h5"], 0)
    assert not torch.equal(train_filters("changed", dilated_names, seed), baseline_filters)


def test_run_family_depends_on_start_run_but_not_on_seed(train_smoke_run, pretrained_run):
    def train_family(name, *options):
        return read_record(train_smoke_run(name, f"--teacher={pretrained_run}", *options))["family"]

    baseline_family = train_family("baseline")
    assert train_family("other_seed", "--seed=1") == baseline_family
    assert train_family("other_start", f"--start={pretrained_run}") != baseline_family


# In these options, PRETRAINED stands for the directory of a pre-training run.
INVALID_OPTIONS = {
    "missing_teacher": ([], "beta=0.2 requires --teacher"),
    "unused_teacher": (
        ["--method=no_hallucination", "--teacher=PRETRAINED"],
        "--teacher requires a method with beta > 0",
    ),
    "teacher_of_other_network": (
        ["--teacher=PRETRAINED", "--settings={hallucination: {teacher: no_segmentation}}"],
        "--teacher must be a run of the method no_segmentation",
    ),
    "start_of_other_network": (["--method=sosn", "--start=PRETRAINED"], "another `network`"),
    "start_for_frozen_encoder": (["--method=dinov2", "--start=PRETRAINED"], "Omit --start"),
    "missing_dilated_stores": (["--method=intra_dilated"], "needs dilated stores"),
    "missing_part": (["--part=p1"], "no split p1/train"),
    "other_store_size": (
        ["--settings={store: {size: 84}}"],
        "requires a store with size=84, but its store has size=32",
    ),
    "method_in_settings": (["--settings={method: intra}"], "would only rename the run"),
    "diverging_learning_rate": (
        ["--method=no_hallucination", "--settings={episodic: {rate: 1.0e+30}}"],
        "loss became nan by step 3. Lower episodic.rate (now 1e+30)",
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("options", "message"), INVALID_OPTIONS.values(), ids=INVALID_OPTIONS)
def test_train_with_invalid_options_raises_and_writes_nothing(
    train_smoke_run, pretrained_run, tmp_path, options, message
):
    options = [option.replace("PRETRAINED", str(pretrained_run)) for option in options]
    with pytest.raises(InputError, match=re.escape(message)):
        train_smoke_run("run", *options)
    assert not list(tmp_path.glob("run/*"))


def test_train_with_image_store_raises_and_writes_nothing(
    train_smoke_run, store_directory, tmp_path
):
    with pytest.raises(InputError, match="needs a saliency store"):
        train_smoke_run("run", store_path=store_directory / "images.h5")
    assert not list(tmp_path.glob("run/*"))


def test_train_into_finished_run_raises(run_salnet, store_directory, pretrained_run):
    with pytest.raises(InputError, match="not recorded as an output of `salnet train`"):
        run_salnet("train", store_directory / "rbd.h5", pretrained_run, *SMOKE_OPTIONS)


def test_select_best_record_with_tie_returns_latest():
    history = [{"val_accuracy": accuracy} for accuracy in (60, 70, 70, 65)]
    assert select_best_record(history) is history[2]


def test_select_best_record_without_validation_returns_last():
    history = [{"loss": 1}, {"loss": 2}]
    assert select_best_record(history) is history[1]
