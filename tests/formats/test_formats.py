"""Files that any release has written must remain readable, and must give the same results.

Each archive vN.zip has one file of every kind in format version N, and the results that they gave
in expected.json. Never change a released archive. For a new format version, add one with
`python tests/formats/test_formats.py tests/formats/v2.zip`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from salnet_train.backends.base import Backend
from salnet_train.config.protocol import Subset
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.scoring import compute_episode_logits
from salnet_train.reports.tables import build_table
from salnet_train.runs import records
from salnet_train.runs.persistence import load_run_model, read_episodic_run
from salprep.detectors import load_detector
from salprep.detectors.learned.mnl import Mnl
from salprep.detectors.learned.rfcn import Rfcn
from salprep.errors import InputError
from salprep.io import store
from salprep.learning import weights

ARCHIVE_PATHS = sorted(Path(__file__).parent.glob("v*.zip"))
LATEST_VERSION = max(module.FORMAT_VERSION for module in (store, weights, records))
TRAINING_OPTIONS = (
    "--method=intra_dilated",
    "--dilated=r1.h5",
    "--way=2",
    "--start=start",
    "--teacher=start",
    "--settings={episodic: {steps: 2, queries: 1}, validation: {episodes: 2, queries: 1}}",
)


def compute_results():
    """Return the results of the files in the working directory, with the keys of expected.json."""
    device, run_directory = torch.device("cpu"), Path("run")
    with StoreReader(Path("rbd.h5"), Subset("test"), device, [Path("r1.h5")]) as reader:
        episodes = reader.create_sampler(way=2, shot=1, query_count=1, seed=0).sample_episodes(2)
        model = load_run_model(read_episodic_run(run_directory), Backend())
        logits = compute_episode_logits(model, reader, episodes)
    with StoreReader(Path("images.h5"), Subset("test"), device) as image_reader:
        images = list(image_reader.read_batch(np.arange(1)).foregrounds.numpy())
    saliency_maps = []
    for detector_name in "mnl", "rfcn":
        detector = load_detector(detector_name, {"weights": f"{detector_name}.safetensors"})
        saliency_maps.extend(detector(images))
    (row,) = build_table([run_directory / "test.json"])
    return {
        "classes": reader.classes,
        "paths": reader.paths,
        "logits": logits.tolist(),
        "maps": np.array(saliency_maps).tolist(),
        "row": row,
    }


@pytest.fixture(params=ARCHIVE_PATHS, ids=lambda path: path.stem)
def extracted_archive(request, tmp_path, monkeypatch):
    """Extract one archive into a temporary directory, and make that the working directory."""
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SALNET_FLOAT32", "1")


def test_every_format_version_has_archive():
    expected_names = {f"v{version}" for version in range(1, LATEST_VERSION + 1)}
    assert {path.stem for path in ARCHIVE_PATHS} == expected_names


def test_archived_files_give_expected_results(extracted_archive):
    actual, expected = compute_results(), json.loads(Path("expected.json").read_text())
    for name, tolerance in {"logits": 1e-4, "maps": 1}.items():
        assert np.std(expected[name]) > 5 * tolerance  # Constant values would match trivially.
        np.testing.assert_allclose(actual.pop(name), expected.pop(name), rtol=0, atol=tolerance)
    assert actual.pop("row").items() >= expected.pop("row").items()
    assert actual == expected


def test_crop_with_archived_shard_reproduces_archived_store(extracted_archive, run_salprep):
    run_salprep("crop", "images.h5", "shard.h5", "new.h5")
    with h5py.File("new.h5") as actual, h5py.File("rbd.h5") as expected:
        assert all(np.array_equal(actual[name], expected[name]) for name in expected)


def test_train_from_archived_pretraining_records_its_step_count(extracted_archive, run_salnet):
    run_salnet("train", "rbd.h5", "new", *TRAINING_OPTIONS)
    assert read_episodic_run(Path("new")).record.pretraining == 2


@pytest.mark.parametrize(
    "file_name",
    ["rbd.h5", "run/run.json", "run/test.json", "run/weights.safetensors", "mnl.safetensors"],
)
def test_file_with_newer_format_version_raises_error_that_suggests_upgrade(
    extracted_archive, file_name
):
    newer_version = LATEST_VERSION + 1
    header, path = {"format_version": newer_version}, Path(file_name)
    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs.update(header)
    elif path.suffix == ".json":
        path.write_text(json.dumps(header))
    else:
        save_file({}, path, {"salnet": json.dumps(header)})

    with pytest.raises(
        InputError, match=f"{file_name} has format version {newer_version}.*Upgrade"
    ):
        compute_results()


def make_weights_compressible(path):
    """Fill each tensor in the file at `path` by repeating the tensor's first 101 values."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors = load_file(path)
    for name, tensor in tensors.items():
        # Larger weights in the last layers make the logits vary by more than the test's tolerance.
        scale = 30 if name in ("simnet.hidden.weight", "simnet.output.weight") else 1
        tensors[name] = torch.tensor(np.resize(tensor.flatten()[:101], tensor.shape)) * scale
    save_file(tensors, path, metadata)


def run_module(module_name, *arguments):
    subprocess.run([sys.executable, "-m", module_name, *arguments], check=True)


def write_small_stores():
    """Write one store of every kind, with two classes of two images in each split."""
    run_module("salprep", "demo", "photos", "--images=2")
    for split_directory in Path("photos").iterdir():
        for class_directory in sorted(split_directory.iterdir())[2:]:
            shutil.rmtree(class_directory)
    run_module("salprep", "ingest", "photos", "images.h5", "--size=16")
    run_module("salprep", "shard", "rbd", "images.h5", "shard.h5")
    run_module("salprep", "crop", "images.h5", "shard.h5", "rbd.h5")
    run_module("salprep", "dilate", "rbd.h5", "r1.h5", "--radius=0.1")
    shutil.rmtree("photos")


def create_archive(archive_path):
    """Write the archive for the current format version to `archive_path`."""
    os.environ["SALNET_FLOAT32"] = "1"
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_small_stores()
        pretraining_option = "--settings={pretraining: {steps: 2}}"
        run_module("salnet_train", "pretrain", "rbd.h5", "start", pretraining_option)
        run_module("salnet_train", "train", "rbd.h5", "run", *TRAINING_OPTIONS)
        networks = [
            Mnl("test_resnet", size=64, pretrained=False),
            Rfcn("test_resnet", size=64, passes=2, pretrained=False),
        ]
        for network in networks:
            network.save_weights(Path(f"{network.name}.safetensors"), {})
        for path in Path().rglob("*.safetensors"):
            make_weights_compressible(path)
        options = "--dilated=r1.h5", "--episodes=4", "--queries=1"
        run_module("salnet_train", "evaluate", "run", "rbd.h5", "run/test.json", *options)
        Path("expected.json").write_text(json.dumps(compute_results()))
        shutil.make_archive(str(archive_path.with_suffix("")), "zip")


if __name__ == "__main__":
    create_archive(Path(sys.argv[1]).resolve())
