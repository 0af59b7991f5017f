"""The contract that every entry of the detector registry meets, and selection by name."""

import subprocess
import sys
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from safetensors import safe_open
from typer.main import get_command

from salprep.cli import app
from salprep.detectors import BUNDLED_WEIGHTS_DIRECTORY, DETECTORS, load_detector
from salprep.errors import InputError
from salprep.io.transforms import resize_image

NETWORK_NAMES = [name for name, spec in DETECTORS.items() if spec.network_class]
TRAINABLE_NAMES = [name for name, spec in DETECTORS.items() if spec.training_schema]


@pytest.fixture(scope="module", params=DETECTORS)
def detector(request):
    return load_detector(request.param)


def test_detector_on_demo_images_returns_maps_close_to_masks(detector, generate_examples):
    images, masks = generate_examples(20)
    mean_absolute_error = np.abs(np.array(detector(images)) / 255 - masks).mean()
    assert mean_absolute_error < 0.12


def test_detector_returns_same_map_alone_and_in_batch(detector, generate_examples):
    images, _ = generate_examples(20)
    images = [
        resize_image(image, 40 + 7 * index, 60 + 7 * index) for index, image in enumerate(images)
    ]
    batch_maps = detector(images)
    for index in 0, 7, 19:
        (single_map,) = detector([images[index]])
        assert np.array_equal(single_map, batch_maps[index])


@pytest.mark.filterwarnings("error::RuntimeWarning")  # NumPy warns when it casts NaN to uint8.
@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (700, 3), (84, 84), (500, 640)], ids=str)
def test_detector_on_constant_and_random_images_returns_maps_of_image_size(detector, rng, shape):
    constant_image = np.full((*shape, 3), 90, np.uint8)
    random_image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    maps = detector([constant_image, random_image])
    assert [(saliency.shape, saliency.dtype) for saliency in maps] == [(shape, np.uint8)] * 2


@pytest.mark.parametrize("name", DETECTORS)
def test_load_detector_preserves_torch_random_state(name):
    expected_state = torch.get_rng_state()
    load_detector(name)
    assert torch.equal(torch.get_rng_state(), expected_state)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_spec_with_network_uses_gpu_and_has_same_name_as_network(name):
    spec = DETECTORS[name]
    assert spec.uses_gpu
    assert resolve_name(spec.network_class).name == name


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_bundled_weights_are_float16_and_at_most_8_megabytes(name):
    path = BUNDLED_WEIGHTS_DIRECTORY / f"{name}.safetensors"
    assert path.stat().st_size <= 8e6
    with safe_open(path, "pt") as weights_file:
        assert weights_file.get_slice("decoder.head.0.weight").get_dtype() == "F16"


def test_train_command_has_one_subcommand_per_training_schema():
    assert set(get_command(app).commands["train"].commands) == set(TRAINABLE_NAMES)


@pytest.mark.parametrize("name", TRAINABLE_NAMES)
def test_train_subcommand_has_one_parameter_per_schema_field(name):
    command = get_command(app).commands["train"].commands[name]
    # `teacher` is the path of another weights file, so the workflow has no setting for it.
    common_parameters = {"out", "teacher", "skip_bad_images", "keep_checkpoint", "overwrite"}
    expected_names = set(DETECTORS[name].training_schema.model_fields) | common_parameters
    assert {parameter.name for parameter in command.params} == expected_names


def test_importing_registry_imports_neither_torch_nor_numba():
    script = "import sys, salprep.detectors; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"torch", "numba"}.isdisjoint(module_names)


def test_load_detector_with_missing_weights_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="no weights file at"):
        load_detector("mnl", {"weights": str(tmp_path / "missing")})


def test_load_detector_with_weights_of_other_detector_raises_input_error():
    with pytest.raises(InputError, match=r"kind 'mnl', but .* has kind 'rfcn'"):
        load_detector("mnl", {"weights": str(BUNDLED_WEIGHTS_DIRECTORY / "rfcn.safetensors")})


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("rdb", {}, "no detector 'rdb'"),
        ("mnl", {"maps": "."}, "setting 'maps'"),
        ("custom", {"function": "missing.module:detect"}, r"module '?missing\.module"),
        ("custom", {"maps": "."}, "only reads precomputed maps"),
    ],
)
def test_load_detector_with_invalid_name_or_settings_raises_input_error(name, settings, message):
    with pytest.raises(InputError, match=message):
        load_detector(name, settings)
