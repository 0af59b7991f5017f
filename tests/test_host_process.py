"""`import salnet` and its API must not change the global state of the program that uses them."""

import json
import os
import platform
import subprocess
import sys

import pillow_heif
from PIL import Image

# The script prints the process's global state after each step, by the name of the step.
HOST_SCRIPT = """
import json, logging, os, random, sys, warnings

# These libraries add warning filters, loggers or environment variables when they are imported.
import cv2, h5py, numba, numpy, pydantic, scipy.optimize, scipy.sparse, scipy.special, timm, torch
from PIL import Image

Image.init()  # Pillow otherwise registers its own formats on first use.
torch.set_num_threads(3)  # This is unlikely to be the default, so a reset would be detected.
c_function_names = set()


def record_c_function_lookup(event, arguments):
    if event == "ctypes.dlsym":
        c_function_names.add(arguments[1])


def capture_state():
    cudnn = torch.backends.cudnn
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    _, numpy_key, numpy_position, *_ = numpy.random.get_state()
    return {
        "pixel_limit": Image.MAX_IMAGE_PIXELS,
        "pixel_limit_check": repr(Image._decompression_bomb_check),
        "image_formats": [sorted(Image.OPEN), sorted(Image.SAVE), sorted(Image.EXTENSION)],
        "warning_filters": [repr(entry) for entry in warnings.filters],
        "sys_path": list(sys.path),
        "torch_random_state": hash(tuple(torch.get_rng_state().tolist())),
        "numpy_random_state": hash((*numpy_key.tolist(), numpy_position)),
        "python_random_state": hash(random.getstate()),
        "torch_thread_count": torch.get_num_threads(),
        "grad_mode": [torch.is_grad_enabled(), torch.is_inference_mode_enabled()],
        "autocast": [torch.is_autocast_enabled(device) for device in ("cpu", "cuda")],
        "cudnn_flags": [cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32],
        "log_levels": {item.name: item.level for item in loggers if getattr(item, "level", 0)},
        # Hashes keep the values, which may be private, out of the report of a failure.
        "environment": {name: hash(value) for name, value in os.environ.items()},
        "has_used_mallopt": "mallopt" in c_function_names,
    }


sys.addaudithook(record_c_function_lookup)
states = {"initial": capture_state()}

import salnet
states["import"] = capture_state()
assert "sklearn" not in sys.modules  # It is slow to import, and only the estimator needs it.

photos = ["red.heic", "blue.png"]
red_map, _ = salnet.detect(photos, "custom", {"function": "user_detector:detect"})
assert red_map.min() > 200
states["detect_with_function"] = capture_state()

salnet.detect(photos, "mnl")
states["detect_with_network"] = capture_state()

salnet.dilate(red_map, 0.1)
states["dilate"] = capture_state()

salnet.StoreDataset(sys.argv[1], "val")[0]
states["store_dataset"] = capture_state()

classifier = salnet.Classifier({"red": ["red.heic"], "blue": ["blue.png"]}, model="mini")
states["classifier"] = capture_state()

assert len(classifier.predict(photos)) == 2
states["predict"] = capture_state()

salnet.embed(photos, "mini")
states["embed"] = capture_state()

assert classifier.leave_one_out().examples == 0
states["leave_one_out"] = capture_state()

predictions = classifier.iter_predictions(photos)
next(predictions)
states["suspended_iter_predictions"] = capture_state()
predictions.close()

from salprep.runtime.device import configure_process
configure_process()
states["configure_process"] = capture_state()

print(json.dumps(states))
"""


def run_host_script(directory, store_path):
    """Run HOST_SCRIPT in a new process, and return the states that it printed."""
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), "red")).save(directory / "red.heic")
    Image.new("RGB", (64, 64), "blue").save(directory / "blue.png")
    (directory / "user_constants.py").write_text("RED_CHANNEL = 0")
    (directory / "user_detector.py").write_text(
        "from user_constants import RED_CHANNEL\ndef detect(image): return image[..., RED_CHANNEL]"
    )
    # The option -P keeps the working directory off `sys.path`, as for an installed script.
    command = [sys.executable, "-P", "-c", HOST_SCRIPT, store_path]
    # With this variable the API disables cuDNN's TF32 temporarily, and has to restore it.
    environment = os.environ | {"SALNET_FLOAT32": "1"}

    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_import_and_api_calls_leave_global_state_unchanged(store_directory, tmp_path):
    # All steps are checked in one test, so that parallel workers do not each start the process.
    states_by_step = run_host_script(tmp_path, store_directory / "rbd.h5")

    initial_state = states_by_step.pop("initial")
    configured_state = states_by_step.pop("configure_process")
    for step_name, state in states_by_step.items():
        assert state == initial_state, f"The global state changed in the step {step_name}."

    # The command line does configure its process, which shows that the script detects changes.
    assert configured_state["cudnn_flags"] != initial_state["cudnn_flags"]
    assert configured_state["has_used_mallopt"] == (platform.libc_ver()[0] == "glibc")
