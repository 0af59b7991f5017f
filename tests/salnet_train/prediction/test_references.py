"""The model and the detector that a saved classifier refers to."""

import pickle
import shutil
import sys
from pathlib import Path

import pytest

from salnet import SalNetClassifier
from salprep.detectors import BUNDLED_WEIGHTS_DIRECTORY
from salprep.errors import InputError


def test_predict_imports_detector_function_only_if_settings_name_it(run_fit, predict_with_file):
    Path("saved_detector.py").write_text("def detect(image): return image[..., 0]")
    settings_option = "--settings={function: 'saved_detector:detect'}"
    run_fit("--detector=red", settings_option)
    del sys.modules["saved_detector"]

    with pytest.raises(InputError, match="uses the detector function saved_detector:detect"):
        predict_with_file()

    assert "saved_detector" not in sys.modules
    assert len(predict_with_file(settings_option).rows) == 12


@pytest.fixture
def run_with_plugin(run_salnet, store_directory, project_directory, monkeypatch):
    """Train run/ in `project_directory`, with a mixing function from saved_mixing.py."""
    monkeypatch.chdir(project_directory)
    Path("saved_mixing.py").write_text("def mix(mix, foregrounds, _): return mix(foregrounds)")
    overrides = {
        "hallucination": {"function": "saved_mixing:mix"},
        "episodic": {"steps": 1, "queries": 1},
        "validation": {"episodes": 2, "queries": 1},
    }
    options = "--method=no_hallucination", "--way=2", f"--settings={overrides}"
    run_salnet("train", store_directory / "rbd.h5", "run", *options)
    yield
    sys.modules.pop("saved_mixing", None)


@pytest.mark.usefixtures("run_with_plugin")
def test_pickle_of_estimator_with_plugin_of_run_keeps_fit():
    paths = sorted(Path("support").glob("*/*"))
    estimator = SalNetClassifier("run").fit(paths, [path.parent.name for path in paths])

    restored_estimator = pickle.loads(pickle.dumps(estimator))

    assert restored_estimator.predict(paths).tolist() == estimator.predict(paths).tolist()


@pytest.mark.usefixtures("run_with_plugin")
def test_predict_imports_plugin_of_run_only_if_model_names_run(run_salnet, predict_with_file):
    run_salnet("fit", "support", "--out=shop.salnet", "--model=run")
    del sys.modules["saved_mixing"]

    with pytest.raises(InputError, match="runs the code saved_mixing:mix"):
        predict_with_file()

    assert "saved_mixing" not in sys.modules
    assert len(predict_with_file("--model=run").rows) == 12


def test_predict_with_moved_model_needs_new_location(
    run_salnet, run_fit, predict_with_file, trained_run
):
    shutil.copytree(trained_run, "run")
    run_salnet("fit", "support", "--out=shop.salnet", "--model=run")
    expected_output = predict_with_file()
    Path("run").rename("moved")

    with pytest.raises(InputError, match="pass the new locations with --model"):
        predict_with_file()

    assert predict_with_file("--model=moved") == expected_output


def test_predict_with_moved_detector_weights_needs_new_location(run_fit, predict_with_file):
    shutil.copy(BUNDLED_WEIGHTS_DIRECTORY / "mnl.safetensors", "mine.safetensors")
    run_fit("--detector=mnl", "--settings={weights: mine.safetensors}")
    Path("mine.safetensors").rename("moved.safetensors")

    with pytest.raises(InputError, match="has no weights file"):
        predict_with_file()

    assert len(predict_with_file("--settings={weights: moved.safetensors}").rows) == 12


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--model=test_vit2", "test_vit2 differs from the model"),
        ("--settings={superpixels: 50}", "rbd has other weights or settings"),
    ],
)
def test_predict_with_other_model_or_detector_raises_input_error(
    run_fit, predict_with_file, option, expected_message
):
    run_fit()
    with pytest.raises(InputError, match=expected_message):
        predict_with_file(option)
