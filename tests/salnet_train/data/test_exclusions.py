"""Evaluation and validation exclude training images and repeated images."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

from salnet_train.config.protocol import Subset
from salnet_train.data.episodes import EpisodeSampler
from salnet_train.data.exclusions import find_exclusions
from salnet_train.data.image_signatures import compute_store_signatures
from salnet_train.data.reader import StoreReader
from salnet_train.reports.tables import build_table
from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.learning.timm_models import create_timm_model
from salprep.stages.crops import write_crops
from salprep.stages.detection import detect_shard
from salprep.stages.ingest import ingest_dataset

SPLITS = "train", "val", "test"
IMAGES_PER_CLASS = 4
SMOKE_OPTIONS = "--recipe=smoke", "--way=2", "--settings={episodic: {steps: 1}}"
# A frozen encoder that is small enough for a test.
ENCODER_SETTINGS = "--settings={hallucination: {encoder: test_resnet, encoder_size: 32}}"

pytestmark = pytest.mark.usefixtures("random_timm_weights")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def create_store(rng):
    """A function that writes the dataset `name` of random images, and returns its image store.

    Each split has two classes, such as test0 and test1. `copies` maps each image or class directory
    to replace in the dataset to the path of its source, in this or another dataset.
    """

    def write_dataset(name, copies=None, size=16):
        for split in SPLITS:
            for class_index, image_index in np.ndindex(2, IMAGES_PER_CLASS):
                path = Path(f"{name}/{split}/{split}{class_index}/{image_index}.png")
                write_image(path, rng.integers(256, size=(16, 16, 3), dtype=np.uint8))
        for destination, source in (copies or {}).items():
            if Path(source).is_dir():
                shutil.copytree(source, Path(name, destination), dirs_exist_ok=True)
            else:
                shutil.copy(source, Path(name, destination))
        ingest_dataset(Path(name), Path(f"{name}.h5"), size)
        return Path(f"{name}.h5")

    return write_dataset


@pytest.fixture
def train_run(run_salnet):
    """A function that trains one step on a store, and returns the run's directory."""

    def run_command(store_path, name, *options, method="cosine"):
        run_salnet("train", store_path, name, f"--method={method}", *SMOKE_OPTIONS, *options)
        return Path(name)

    return run_command


@pytest.fixture
def evaluate_run(run_salnet):
    """A function that evaluates a run into RUN.json, and returns the row of results."""

    def run_command(run_directory, store_path, *options):
        output_path = Path(f"{run_directory}.json")
        options = "--episodes=20", "--queries=1", *options
        run_salnet("evaluate", run_directory, store_path, output_path, *options)
        return json.loads(output_path.read_text())["row"]

    return run_command


@pytest.fixture
def sampled_indices(monkeypatch):
    """The indices of the images in the episodes that have been sampled, by the split's name."""
    indices_by_split = {split: set() for split in SPLITS}
    sample_episodes = EpisodeSampler.sample_episodes

    def sample_and_record(sampler, *arguments):
        episodes = sample_episodes(sampler, *arguments)
        _, split_index = sampler._seed
        indices_by_split[SPLITS[split_index]].update(np.concatenate(episodes, 2).flat)
        return episodes

    monkeypatch.setattr(EpisodeSampler, "sample_episodes", sample_and_record)
    return indices_by_split


def convert_to_older_run(run_directory):
    """Remove the keys that older runs lack from the record in `run_directory`."""
    record = json.loads((run_directory / "run.json").read_text())
    del record["image_signatures"], record["start_settings"]
    (run_directory / "run.json").write_text(json.dumps(record))


def test_evaluate_with_renamed_copies_of_training_classes_raises_and_writes_nothing(
    create_store, train_run, evaluate_run
):
    store_path = create_store("a", {"test/test0": "a/train/train0", "test/test1": "a/train/train1"})
    run_directory = train_run(store_path, "run")
    with pytest.raises(InputError, match=r"every image .* also used in training.*: test0, test1\."):
        evaluate_run(run_directory, store_path)
    assert not Path("run.json").exists()


@pytest.mark.parametrize("is_older_run", [False, True])
@pytest.mark.parametrize("source", ["a/train/train1/3.png", "a/val/val0/0.png"])
def test_evaluate_with_copy_of_training_or_validation_image_excludes_and_counts_it(
    create_store, train_run, evaluate_run, sampled_indices, source, is_older_run
):
    store_path = create_store("a", {"test/test0/2.png": source})
    run_directory = train_run(store_path, "run")
    if is_older_run:
        convert_to_older_run(run_directory)

    row = evaluate_run(run_directory, store_path)

    assert (row["leaked_images"], row["duplicate_images"]) == (1, 0)
    assert sampled_indices["test"] == {0, 1, 3, 4, 5, 6, 7}


@pytest.mark.parametrize(
    ("destination", "excluded_index"), [("test/test0/2.png", 2), ("test/test1/1.png", 5)]
)
def test_evaluate_with_two_copies_of_test_image_samples_only_first_copy(
    create_store, train_run, evaluate_run, sampled_indices, destination, excluded_index
):
    store_path = create_store("a", {destination: "a/test/test0/0.png"})
    row = evaluate_run(train_run(store_path, "run"), store_path)
    assert (row["leaked_images"], row["duplicate_images"]) == (0, 1)
    assert sampled_indices["test"] == set(range(8)) - {excluded_index}


def test_evaluate_with_copy_of_other_test_class_raises(create_store, train_run, evaluate_run):
    store_path = create_store("a", {"test/test1": "a/test/test0"})
    with pytest.raises(InputError, match=r"copy of an image of another class.*: test1\."):
        evaluate_run(train_run(store_path, "run"), store_path)


def test_train_with_training_image_in_validation_split_does_not_validate_on_it(
    create_store, run_salnet, sampled_indices
):
    store_path = create_store("a", {"val/val1/0.png": "a/train/train0/0.png"})
    settings = "--settings={episodic: {steps: 1}, validation: {episodes: 20}}"
    run_salnet("train", store_path, "run", "--method=cosine", *SMOKE_OPTIONS, settings)
    assert sampled_indices["val"] == {0, 1, 2, 3, 5, 6, 7}


def test_train_from_start_run_trained_on_validation_classes_raises(create_store, train_run):
    store_path = create_store("a")
    start_directory = train_run(store_path, "start", "--protocol=trainval")
    with pytest.raises(InputError, match=r"val0, val1\..*pass --protocol trainval"):
        train_run(store_path, "run", f"--start={start_directory}")


@pytest.mark.parametrize("is_older_run", [False, True])
def test_evaluate_trainval_run_on_validation_split_raises(
    create_store, train_run, evaluate_run, is_older_run
):
    store_path = create_store("a")
    run_directory = train_run(store_path, "run", "--protocol=trainval")
    if is_older_run:
        convert_to_older_run(run_directory)
    with pytest.raises(InputError, match=r"val0, val1\..*evaluate with --split test"):
        evaluate_run(run_directory, store_path, "--split=val")


@pytest.mark.parametrize(("is_older_run", "size"), [(False, 16), (True, 16), (False, 20)])
def test_evaluate_after_training_class_moved_to_test_split_raises(
    create_store, train_run, evaluate_run, is_older_run, size
):
    run_directory = train_run(create_store("a"), "run")
    if is_older_run:
        convert_to_older_run(run_directory)
    Path("a/train/train1").rename("a/test/train1")
    ingest_dataset(Path("a"), Path("moved.h5"), size)
    with pytest.raises(InputError, match=r"also used in training.*: train1\."):
        evaluate_run(run_directory, "moved.h5")


def test_evaluate_on_other_dataset_excludes_training_images_of_run_and_its_start_run(
    create_store, train_run, evaluate_run, sampled_indices
):
    start_directory = train_run(create_store("a"), "start")
    run_directory = train_run(create_store("b"), "run", f"--start={start_directory}")
    shutil.rmtree(start_directory)
    copies = {
        "test/test0/0.png": "a/train/train0/0.png",
        "test/test1/0.png": "b/train/train0/0.png",
    }

    row = evaluate_run(run_directory, create_store("c", copies))

    assert row["leaked_images"] == 2
    assert sampled_indices["test"] == {1, 2, 3, 5, 6, 7}


def write_smooth_image(path, rng):
    """Replace the image at `path` with a random image that has no fine detail."""
    image = Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8))
    image.resize((64, 64)).save(path)


@pytest.mark.parametrize("is_older_run", [False, True])
def test_evaluate_on_other_dataset_and_size_excludes_jpeg_copy_of_training_image(
    create_store, train_run, evaluate_run, sampled_indices, rng, is_older_run
):
    create_store("a")
    create_store("b")
    write_smooth_image("a/train/train0/0.png", rng)
    Path("b/test/test0/1.png").unlink()
    Image.open("a/train/train0/0.png").resize((50, 40)).save("b/test/test0/1.jpg")
    ingest_dataset(Path("a"), Path("a.h5"), 16)
    ingest_dataset(Path("b"), Path("b.h5"), 24)
    run_directory = train_run("a.h5", "run")
    options = []
    if is_older_run:
        convert_to_older_run(run_directory)
        options.append("--training-store=a.h5")

    assert evaluate_run(run_directory, "b.h5", *options)["leaked_images"] == 1
    assert sampled_indices["test"] == set(range(8)) - {1}


def test_evaluate_older_run_on_other_dataset_without_training_store_reports_unknown_leaks(
    create_store, train_run, evaluate_run
):
    run_directory = train_run(create_store("a"), "run")
    convert_to_older_run(run_directory)
    evaluate_run(run_directory, create_store("b"))
    (row,) = build_table([Path("run.json")])
    assert row["leaked_images"] == "unknown"


def test_evaluate_with_training_store_of_other_classes_raises(
    create_store, train_run, evaluate_run, store_directory
):
    store_path = create_store("a")
    option = f"--training-store={store_directory / 'images.h5'}"
    with pytest.raises(InputError, match="has none of the run's training classes, such as train0"):
        evaluate_run(train_run(store_path, "run"), store_path, option)


def test_evaluate_excludes_training_images_of_teacher(
    create_store, run_salnet, train_run, evaluate_run
):
    options = "--method=no_segmentation", "--settings={pretraining: {steps: 1, batch_size: 2}}"
    run_salnet("pretrain", create_store("a"), "teacher", *options)
    image_path = create_store("b", {"test/test0/0.png": "a/train/train0/0.png"})
    detect_shard("rbd", image_path, Path("shard.h5"))
    write_crops(image_path, [Path("shard.h5")], Path("rbd.h5"))
    settings = "--settings={episodic: {steps: 1}, hallucination: {teacher: no_segmentation}}"
    run_directory = train_run("rbd.h5", "run", "--teacher=teacher", settings, method="inter")

    assert evaluate_run(run_directory, "rbd.h5")["leaked_images"] == 1


def test_evaluate_on_other_dataset_makes_inductive_trainval_and_frozen_runs_comparable(
    create_store, train_run, evaluate_run
):
    training_store_path = create_store("a")
    copies = {"test/test0/0.png": "a/train/train0/0.png", "test/test1/0.png": "a/val/val0/0.png"}
    store_path = create_store("b", copies)
    run_directories = [
        train_run(training_store_path, "inductive"),
        train_run(training_store_path, "trainval", "--protocol=trainval"),
        train_run(training_store_path, "frozen", ENCODER_SETTINGS, method="dinov2_class_token"),
    ]
    for run_directory in run_directories:
        evaluate_run(run_directory, store_path)

    rows = build_table([Path(f"{path}.json") for path in run_directories])

    assert [row["leaked_images"] for row in rows] == [2, 2, 2]
    assert [row["baseline"] for row in rows] == ["", "inductive", "inductive"]


def test_evaluate_frozen_method_on_saliency_store_is_comparable_with_trained_run(
    create_store, train_run, evaluate_run, monkeypatch
):
    def create_small_encoder(_name, _pretrained, image_size, **options):
        return create_timm_model("test_resnet", False, image_size, **options)

    monkeypatch.setattr(
        "salnet_train.models.frozen.pretrained.create_timm_model", create_small_encoder
    )
    image_path = create_store("a", {"test/test0/0.png": "a/train/train0/0.png"})
    detect_shard("rbd", image_path, Path("shard.h5"))
    write_crops(image_path, [Path("shard.h5")], Path("rbd.h5"))
    evaluate_run(train_run(image_path, "run"), image_path)
    evaluate_run("dinov2", "rbd.h5", "--way=2")

    _, row = build_table([Path("run.json"), Path("dinov2.json")])

    assert (row["method"], row["detector"], row["recipe"]) == ("dinov2", "rbd", "")
    assert (row["baseline"], row["leaked_images"]) == ("run", 1)
    assert not Path("dinov2").exists()


def test_find_exclusions_with_one_leaked_crop_excludes_all_crops_of_its_photo(create_store):
    store_path = create_store("a", {"test/test0/1.png": "a/train/train0/0.png"})
    with h5py.File(store_path, "r+") as store:
        store["photos"][16:18] = 16  # The first two test images become crops of one photo.
    with StoreReader(store_path, Subset("test"), torch.device("cpu")) as reader:
        training_signatures = compute_store_signatures(
            reader.store, reader.select_split_rows(["train"])
        )
        exclusions = find_exclusions(reader, training_signatures)
    assert np.flatnonzero(exclusions.is_leaked).tolist() == [0, 1]
