"""The command that the workflow plans for the training of a detector."""

from pathlib import Path

import pytest
from typer.main import get_command

from salnet_train.plan import Plan
from salnet_train.plan.detectors import DetectorTraining
from salprep.cli import app
from salprep.detectors.settings import MnlTrainingSettings

# The workflow sets these parameters itself, or does not support them.
NON_SETTING_PARAMETERS = {"overwrite", "out", "skip_bad_images", "keep_checkpoint", "teacher"}


@pytest.mark.parametrize("detector_name", ["mnl", "rfcn"])
def test_detector_training_passes_every_command_parameter_from_settings(tmp_path, detector_name):
    command = get_command(app).commands["train"].commands[detector_name]
    parameter_names = {parameter.name for parameter in command.params} - NON_SETTING_PARAMETERS
    # "1" is valid as a number, a path and a model name. Only sizes have a higher minimum.
    settings = {name: "64" if name in ("size", "encoder_size") else "1" for name in parameter_names}
    plan = Plan({"detector_training": {detector_name: settings}}, tmp_path)

    _, *arguments = plan.get_dataset("demo").detector_trainings[detector_name].build_arguments()

    parsed_values = command.make_context(detector_name, [*arguments, "weights.safetensors"]).params
    actual = {name: float(str(parsed_values[name])) for name in settings}
    assert actual == {name: float(value) for name, value in settings.items()}


@pytest.mark.parametrize("setting_name", ["backbone", "encoder"])
def test_weights_path_changes_only_with_content_of_local_model(tmp_path, monkeypatch, setting_name):
    monkeypatch.chdir(tmp_path)
    model_path = Path("model/model.safetensors")
    model_path.parent.mkdir()
    model_path.write_text("weights")
    settings = MnlTrainingSettings(images="images", **{setting_name: "local-dir:model"})
    training = DetectorTraining("mnl", settings, skip_bad_images=False)
    previous_path = training.weights_path

    model_path.touch()
    assert training.weights_path == previous_path
    model_path.write_text("other weights")
    assert training.weights_path != previous_path
