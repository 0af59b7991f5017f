"""`salprep train`, from image files to a weights file."""

import shutil

import numpy as np
import pytest
import timm

from salprep.detectors import BUNDLED_WEIGHTS_DIRECTORY, load_detector
from salprep.detectors.learned import refinement_head, training
from salprep.errors import DivergenceError, InputError
from salprep.io.images import write_image


@pytest.fixture(params=["mnl", "rfcn"])
def detector_name(request):
    return request.param


@pytest.fixture
def train_detector(detector_name, run_salprep, tmp_path):
    """A function that trains a small network on the examples in `tmp_path`.

    The function writes `{output_name}.safetensors` in `tmp_path`, and returns the file's bytes.
    """
    detector_arguments = {
        "mnl": [tmp_path / "images", "--refinements=1", "--encoder=test_vit"],
        "rfcn": [tmp_path / "images", tmp_path / "masks"],
    }[detector_name]

    def run_training(output_name, *options):
        output_path = tmp_path / f"{output_name}.safetensors"
        options = "--backbone=test_efficientnet", "--size=64", *options
        run_salprep("train", detector_name, *detector_arguments, output_path, *options)
        return output_path.read_bytes()

    return run_training


@pytest.fixture
def small_dataset(generate_examples, tmp_path, monkeypatch):
    """Six examples in `tmp_path`, for tests that do not depend on the quality of the weights."""
    monkeypatch.setattr(refinement_head, "STEPS_PER_ROUND", 2)
    write_examples(tmp_path, *generate_examples(6))


@pytest.fixture
def unreadable_paths(small_dataset, detector_name, tmp_path):
    """The files of the small dataset that have been emptied: an image, and for RFCN a mask."""
    paths = [tmp_path / "images/2.png"]
    if detector_name == "rfcn":
        paths.append(tmp_path / "masks/5.png")
    for path in paths:
        path.write_bytes(b"")
    return paths


def write_examples(directory, images, masks):
    """Write `images` and `masks` as numbered PNG files in two subdirectories of `directory`."""
    for index, (image, mask) in enumerate(zip(images, masks, strict=True)):
        write_image(directory / f"images/{index}.png", image)
        write_image(directory / f"masks/{index}.png", (255 * mask).astype(np.uint8))


def test_train_writes_weights_that_detect_objects_in_held_out_images(
    train_detector, detector_name, generate_examples, tmp_path
):
    images, masks = generate_examples(136)
    write_examples(tmp_path, images[:128], masks[:128])
    if detector_name == "mnl":
        shutil.rmtree(tmp_path / "masks")  # MNL must not need the ground truth.
    train_detector("weights", "--epochs=12")
    detector = load_detector(detector_name, {"weights": str(tmp_path / "weights.safetensors")})
    maps = detector(images[128:])
    assert np.corrcoef(np.ravel(maps), masks[128:].ravel())[0, 1] > 0.8


@pytest.mark.usefixtures("small_dataset")
def test_train_interrupted_after_every_epoch_matches_uninterrupted_weights(
    train_detector, run_with_interruptions, tmp_path
):
    expected_weights = train_detector("uninterrupted", "--epochs=5")
    actual_weights, interruption_count = run_with_interruptions(
        lambda: train_detector("interrupted", "--epochs=5")
    )
    assert interruption_count == 5
    assert actual_weights == expected_weights
    assert not list(tmp_path.glob("*.checkpoint"))


@pytest.mark.usefixtures("small_dataset")
def test_train_with_teacher_and_interruptions_matches_uninterrupted_weights(
    train_detector, run_with_interruptions, tmp_path
):
    train_detector("teacher", "--epochs=1", "--backbone=test_vit")
    options = "--epochs=2", "--batch-size=4", f"--teacher={tmp_path / 'teacher.safetensors'}"
    expected_weights = train_detector("uninterrupted", *options)
    actual_weights, _ = run_with_interruptions(lambda: train_detector("interrupted", *options))
    assert actual_weights == expected_weights


@pytest.mark.usefixtures("small_dataset")
def test_train_mnl_with_teacher_that_learned_from_masks_raises_error(run_salprep, tmp_path):
    teacher_option = f"--teacher={BUNDLED_WEIGHTS_DIRECTORY / 'rfcn.safetensors'}"
    with pytest.raises(InputError, match=r"rfcn\.safetensors"):
        run_salprep(
            "train", "mnl", tmp_path / "images", tmp_path / "mnl.safetensors", teacher_option
        )


@pytest.mark.usefixtures("small_dataset")
def test_train_with_other_settings_refuses_to_replace_finished_weights(train_detector, tmp_path):
    expected_weights = train_detector("weights", "--epochs=1")
    with pytest.raises(InputError, match="training run with other settings"):
        train_detector("weights", "--epochs=2")
    assert (tmp_path / "weights.safetensors").read_bytes() == expected_weights


@pytest.mark.usefixtures("small_dataset")
@pytest.mark.parametrize("detector_name", ["rfcn"])
def test_train_after_change_of_local_backbone_ignores_kept_checkpoint(train_detector, tmp_path):
    options = f"--backbone=local-dir:{tmp_path / 'backbone'}", "--epochs=1", "--keep-checkpoint"
    checkpoint_contents = set()
    for _ in range(2):
        model = timm.create_model("test_efficientnet", pretrained=False)
        timm.models.save_for_hf(model, tmp_path / "backbone", safe_serialization=True)
        train_detector("weights", *options, "--overwrite")
        checkpoint_contents |= {path.read_bytes() for path in tmp_path.glob("*.checkpoint")}

    assert len(checkpoint_contents) == 2


def test_train_with_unreadable_files_raises_error_that_lists_every_file(
    train_detector, unreadable_paths
):
    with pytest.raises(InputError) as error_info:
        train_detector("weights")
    assert all(str(path) in str(error_info.value) for path in unreadable_paths)


def test_train_with_skip_bad_images_reports_skipped_files_and_trains_on_readable_files(
    train_detector, unreadable_paths, tmp_path
):
    actual_weights = train_detector("skipping", "--epochs=2", "--skip-bad-images")
    skipped_files_report = (tmp_path / "skipping.skipped.csv").read_text()
    assert all(str(path) in skipped_files_report for path in unreadable_paths)

    for path in unreadable_paths:
        (tmp_path / "images" / path.name).unlink()
        (tmp_path / "masks" / path.name).unlink()
    assert actual_weights == train_detector("readable_only", "--epochs=2")


@pytest.mark.usefixtures("small_dataset")
def test_train_that_diverges_raises_error_and_writes_no_weights(
    train_detector, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "DECODER_LEARNING_RATE", 1e30)
    with pytest.raises(DivergenceError, match="loss became nan"):
        train_detector("weights", "--epochs=5")
    assert not list(tmp_path.glob("*.safetensors"))
