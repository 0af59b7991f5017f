"""The overwrite rule in every command of `salnet` and `salprep`."""

import json
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.main import get_command

from salnet_train import cli as salnet_cli
from salprep import cli as salprep_cli
from salprep.errors import InputError
from salprep.io.images import read_image


class CommandCase(NamedTuple):
    arguments: str  # Arguments with which the command succeeds in `project_directory`.
    outputs: list[str]  # Every file that the command may replace or delete. It writes the first.


RUN_OUTPUTS = [
    "new/weights.safetensors",
    "new/run.json",
    "new/curve.csv",
    "new/before_nan/weights.safetensors",
    "new/before_nan/run.json",
    "new/tensorboard/events.out.tfevents.1",
]
TRAINING_OPTIONS = (
    "--method=no_hallucination --way=2 "
    "--settings='{episodic: {steps: 1, queries: 1}, validation: {episodes: 2, queries: 1}}'"
)
CASES = {
    "salprep demo": CommandCase("new --images=1", ["new/train/plain_red/000.png"]),
    "salprep ingest": CommandCase("dataset new.h5 --size=16", ["new.h5", "new.skipped.csv"]),
    "salprep detect": CommandCase(
        "rbd photos new", ["new/000.png", "new/001.png", "new/maps.skipped.csv"]
    ),
    "salprep cutout": CommandCase(
        "rbd photos new", ["new/000.png", "new/001.png", "new/cutouts.skipped.csv"]
    ),
    "salprep shard": CommandCase("rbd images.h5 new.h5 --count=120", ["new.h5"]),
    "salprep crop": CommandCase("images.h5 shard0.h5 shard1.h5 new.h5", ["new.h5"]),
    "salprep dilate": CommandCase("rbd.h5 new.h5 --radius=0.1", ["new.h5"]),
    "salprep composite": CommandCase("rbd.h5 new.h5", ["new.h5"]),
    "salprep sheet": CommandCase("rbd.h5 new.png", ["new.png"]),
    "salprep coverage": CommandCase("rbd.h5 --out=new.csv", ["new.csv"]),
    "salprep export": CommandCase("mnl new.onnx", ["new.onnx", "new.onnx.data"]),
    "salprep train mnl": CommandCase(
        "photos new.safetensors", ["new.safetensors", "new.skipped.csv"]
    ),
    "salprep train rfcn": CommandCase(
        "photos photos new.safetensors", ["new.safetensors", "new.skipped.csv"]
    ),
    "salnet predict": CommandCase(
        "--model=run --detector=none --support=dataset/val --query=photos --out=new.csv",
        ["new.csv", "new.html", "new.skipped.csv"],
    ),
    "salnet fit": CommandCase(
        "dataset/val --model=run --detector=none --out=new.salnet",
        ["new.salnet", "new.skipped.csv"],
    ),
    "salnet update": CommandCase(
        "saved.salnet --add=more_examples --skip-bad-images", ["saved.update.skipped.csv"]
    ),
    "salnet suggest": CommandCase(
        "one_photo --model=run --detector=none --out=new", ["new/001-000.png"]
    ),
    "salnet pretrain": CommandCase(
        "rbd.h5 new --settings='{pretraining: {steps: 1, batch_size: 4}}'", RUN_OUTPUTS
    ),
    "salnet train": CommandCase(f"rbd.h5 new {TRAINING_OPTIONS}", RUN_OUTPUTS),
    "salnet import-authors": CommandCase("release rbd.h5 new", RUN_OUTPUTS[:2]),
    "salnet evaluate": CommandCase("run rbd.h5 new.json --episodes=2 --queries=1", ["new.json"]),
    "salnet table": CommandCase("test.json --out=new.csv --plot=new.svg", ["new.csv", "new.svg"]),
    "salnet backgrounds": CommandCase("mini rbd.h5 new.png", ["new.png"]),
    "salnet pairs": CommandCase("mini rbd.h5 new.png", ["new.png"]),
    "salnet export": CommandCase("run new.onnx", ["new.onnx", "new.onnx.data"]),
}
# `score` only prints. `run` and `resume` write through the commands in CASES.
COMMANDS_WITHOUT_OUTPUTS = {"salprep score", "salnet run", "salnet resume", "salnet clear-cache"}
# These commands take seconds or need downloads, so this module does not run them to completion.
SLOW_COMMANDS = {
    "salprep export",
    "salprep train mnl",
    "salprep train rfcn",
    "salnet backgrounds",
    "salnet pairs",
    "salnet export",
    "salnet import-authors",
}
FAST_COMMANDS = [command for command in CASES if command not in SLOW_COMMANDS]


def iter_command_names(name, command):
    """Yield the full name of each executable subcommand of `command`, which is called `name`."""
    if not hasattr(command, "commands"):
        yield name
    for subcommand_name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_names(f"{name} {subcommand_name}", subcommand)


def read_files():
    """Return the content of every file under the working directory, keyed by path."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_user_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("the user's file")


@pytest.fixture(scope="module")
def run_command(run_salnet, run_salprep):
    """A function that runs a command line of either program in this process."""

    def run_command_line(command_line):
        program, *arguments = shlex.split(command_line)
        return {"salnet": run_salnet, "salprep": run_salprep}[program](*arguments)

    return run_command_line


@pytest.fixture(scope="module")
def input_directory(run_command, demo_directory, store_directory, tmp_path_factory):
    """A directory with the inputs of the commands in CASES."""
    directory = tmp_path_factory.mktemp("inputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for name in "images.h5", "shard0.h5", "shard1.h5", "rbd.h5":
            shutil.copy(store_directory / name, name)
        for split in "train", "val", "test":
            for class_directory in sorted((demo_directory / split).iterdir())[:2]:
                shutil.copytree(class_directory, f"dataset/{split}/{class_directory.name}")
        shutil.copytree(demo_directory / "train/plain_red", "photos")
        shutil.copytree("photos", "one_photo", ignore=shutil.ignore_patterns("00[1-9].png"))
        run_command(f"salnet train rbd.h5 run {TRAINING_OPTIONS}")
        run_command("salnet evaluate run rbd.h5 test.json --episodes=2 --queries=1")
        run_command("salnet fit dataset/val --model=run --detector=none --out=saved.salnet")
        shutil.copytree("photos", "more_examples/plain_red")
        Path("more_examples/plain_red/unreadable.jpg").touch()
    return directory


@pytest.fixture(autouse=True)
def project_directory(input_directory, tmp_path, monkeypatch):
    """The working directory, which is a copy of `input_directory`."""
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "project"))


@pytest.fixture
def assert_refused(run_command):
    """A function that asserts that a command line fails with a message and changes no file."""

    def assert_command_refused(command_line, expected_message):
        expected_files = read_files()
        with pytest.raises(InputError, match=expected_message) as error_info:
            run_command(command_line)
        assert read_files() == expected_files
        return str(error_info.value)

    return assert_command_refused


def test_every_command_with_outputs_has_test_case():
    command_names = {
        *iter_command_names("salnet", get_command(salnet_cli.app)),
        *iter_command_names("salprep", get_command(salprep_cli.app)),
    }
    assert command_names - COMMANDS_WITHOUT_OUTPUTS == CASES.keys()


@pytest.mark.parametrize("command", CASES)
def test_command_with_user_files_as_outputs_lists_all_of_them_and_changes_nothing(
    assert_refused, command
):
    arguments, outputs = CASES[command]
    for path in outputs:
        write_user_file(path)
    message = assert_refused(f"{command} {arguments}", "pass --overwrite")
    for path in outputs:
        assert f"{path} is not recorded as an output of `{command}`" in message


@pytest.mark.parametrize("command", FAST_COMMANDS)
def test_command_requires_overwrite_only_for_user_files_and_edited_outputs(
    run_command, assert_refused, command
):
    arguments, outputs = CASES[command]
    for path in outputs[:3]:
        write_user_file(path)

    run_command(f"{command} {arguments} --overwrite")
    assert b"the user's file" not in read_files().values()
    run_command(f"{command} {arguments}")

    with Path(outputs[0]).open("ab") as file:
        file.write(b"\n")
    assert_refused(f"{command} {arguments}", f"{outputs[0]} was changed after `{command}` wrote")


@pytest.mark.parametrize(
    "command_line",
    [
        "salnet evaluate run rbd.h5 run/run.json",
        "salnet evaluate run rbd.h5 run/weights.safetensors",
        "salnet evaluate run rbd.h5 photos/../rbd.h5",
        "salnet evaluate run rbd.h5 shard0.h5 --dilated=shard0.h5",
        "salnet backgrounds run rbd.h5 run/run.json",
        "salnet table test.json --out=test.json",
        f"salnet train rbd.h5 run --start=run {TRAINING_OPTIONS}",
        "salprep ingest photos photos/000.png",
        "salprep ingest dataset split.csv --split-file=split.csv",
        "salprep shard rbd images.h5 images.h5",
        "salprep shard mnl images.h5 shard0.h5 --settings='{weights: shard0.h5}'",
        "salprep shard mine images.h5 photos/000.png --settings='{maps: photos}'",
        "salprep crop images.h5 shard0.h5 shard1.h5 shard1.h5",
        "salprep dilate rbd.h5 rbd.h5 --radius=0.1",
        "salprep sheet rbd.h5 rbd.h5",
    ],
)
def test_command_with_input_as_output_is_refused_even_with_overwrite(assert_refused, command_line):
    assert_refused(f"{command_line} --overwrite", "is also an input")


@pytest.mark.parametrize(
    "command_line",
    [
        "salprep coverage rbd.h5 --out=rbd.h5",
        "salprep train mnl photos photos/000.png",
        "salprep train rfcn dataset photos photos/000.png",
    ],
)
def test_command_with_input_of_other_format_as_output_is_refused(assert_refused, command_line):
    assert_refused(f"{command_line} --overwrite", "cannot write the format")


def test_evaluate_refuses_to_replace_record_of_other_run(assert_refused):
    shutil.copytree("run", "other")
    assert_refused("salnet evaluate run rbd.h5 other/run.json", "not recorded as an output")


def test_predict_with_unrelated_skipped_report_is_refused(assert_refused):
    write_user_file("new.skipped.csv")
    assert_refused(f"salnet predict {CASES['salnet predict'].arguments}", r"new\.skipped\.csv")


def test_fit_refuses_to_replace_updated_classifier(run_command, assert_refused):
    run_command(f"salnet update {CASES['salnet update'].arguments}")
    assert_refused("salnet fit dataset/val --model=run --out=saved.salnet", "was changed after")


def test_predict_refuses_to_replace_truth_file_even_with_overwrite(assert_refused):
    write_user_file("new.csv")
    arguments = f"{CASES['salnet predict'].arguments} --truth=new.csv --overwrite"
    assert_refused(f"salnet predict {arguments}", "is also an input")


def test_detect_refuses_to_replace_ground_truth_masks(assert_refused):
    shutil.copytree("photos", "masks")
    assert_refused("salprep detect rbd photos masks", r"(?s)masks/000\.png.*masks/005\.png")


def test_detect_with_skip_bad_images_keeps_mask_of_unreadable_photo(assert_refused):
    Path("photos/broken.jpg").touch()
    write_user_file("masks/broken.png")
    assert_refused("salprep detect rbd photos masks --skip-bad-images", r"masks/broken\.png")


def test_detect_refuses_to_replace_symlinked_photos_even_with_overwrite(assert_refused):
    Path("links").mkdir()
    Path("links/000.png").symlink_to("../photos/000.png")
    assert_refused("salprep detect rbd links photos --overwrite", "is also an input")


def test_repeated_detect_recreates_deleted_map(run_command):
    run_command("salprep detect rbd photos maps")
    Path("maps/003.png").unlink()
    run_command("salprep detect rbd photos maps")
    assert read_image(Path("maps/003.png")).shape == (64, 64, 3)


def test_demo_into_directory_with_other_files_is_refused(assert_refused):
    assert_refused("salprep demo photos --overwrite", "not part of this demo dataset")


def test_ingest_of_demo_ignores_output_record(run_command):
    run_command("salprep demo demo --images=1")
    assert "Skipped" not in run_command("salprep ingest demo demo/images.h5 --size=16")


@pytest.mark.parametrize("arguments", ["rbd.h5 run --seed=1", "other.h5 run"])
def test_train_into_finished_run_with_other_settings_or_store_is_refused(assert_refused, arguments):
    shutil.copy("rbd.h5", "other.h5")
    assert_refused(f"salnet train {arguments} {TRAINING_OPTIONS}", "other settings or inputs")


def test_train_into_finished_run_with_overwrite_replaces_run(run_command):
    run_command(f"salnet train rbd.h5 run --seed=1 --overwrite {TRAINING_OPTIONS}")
    assert json.loads(Path("run/run.json").read_text())["settings"]["seed"] == 1


def test_train_with_same_settings_in_copied_project_replaces_run(run_command):
    expected_weights = Path("run/weights.safetensors").read_bytes()
    Path("run/run.json").unlink()  # Killing the job between the two writes leaves only the weights.
    run_command(f"salnet train rbd.h5 run {TRAINING_OPTIONS}")
    assert Path("run/run.json").exists()
    assert Path("run/weights.safetensors").read_bytes() == expected_weights
