"""Which photos `salnet predict` and `Classifier` encode, and which they take from the cache."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from salnet import Classifier, InputError
from salnet_train.models.frozen import pretrained
from salnet_train.prediction import embeddings, encoding, fingerprint
from salnet_train.prediction.encoding import PhotoEncoder
from salnet_train.prediction.unrelated_images import UNRELATED_IMAGE_COUNT
from salprep.io.hashing import hash_file

EXAMPLE_COUNT = 4
FIT_COUNT = EXAMPLE_COUNT + UNRELATED_IMAGE_COUNT  # The number of images that a fit encodes.
QUERY_COUNT = 6


@dataclass
class EncoderSpy:
    """Counts the encoded images, and simulates Ctrl-C once `max_count` have been encoded."""

    count: int = 0
    max_count: int = sys.maxsize

    def pop_count(self):
        count, self.count = self.count, 0
        return count


@pytest.fixture
def spy(monkeypatch):
    spy = EncoderSpy()

    encode_photos = PhotoEncoder.encode_photos

    def count_and_encode(encoder, photos, needs_support):
        if spy.count >= spy.max_count:
            raise KeyboardInterrupt
        spy.count += len(photos)
        return encode_photos(encoder, photos, needs_support)

    monkeypatch.setattr(PhotoEncoder, "encode_photos", count_and_encode)
    return spy


def write_photos(directory, count, rng):
    """Write `count` different JPEG files to `directory`, and return their paths."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    paths = [Path(directory, f"{index:03}.jpg") for index in range(count)]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(path)
    return paths


def save_encoder():
    """Save a timm model with new random weights to the directory `encoder`."""
    timm.models.save_for_hf(timm.create_model("test_vit"), "encoder", safe_serialization=True)


@pytest.fixture(autouse=True)
def queries(tmp_path, monkeypatch, rng):
    """The photos in query/. The working directory also gets examples, a model and a detector."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    save_encoder()
    Path("cached_constants.py").write_text("CHANNEL = 0")
    Path("cached_detector.py").write_text(
        "from cached_constants import CHANNEL\ndef detect(image): return image[..., CHANNEL]"
    )
    for label in "ab":
        write_photos(f"support/{label}", EXAMPLE_COUNT // 2, rng)
    yield write_photos("query", QUERY_COUNT, rng)
    unload_detector()


def unload_detector():
    """Make the next import read the detector's files again, as a new process would."""
    for module_name in "cached_constants", "cached_detector":
        sys.modules.pop(module_name, None)


def create_classifier(**options):
    defaults = {
        "model": "local-dir:encoder",
        "size": 32,
        "detector": "custom",
        "settings": {"function": "cached_detector:detect"},
    }
    return Classifier("support", **defaults | options)


def compute_uncached_scores(photos, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SALNET_CACHE_MB", "0")
        return create_classifier(**options).scores(photos)


@pytest.fixture
def run_command(run_salnet):
    """A function that runs `salnet predict`, and returns the CSV file's and the gallery's text."""

    def run_predict():
        paths = "--support=support", "--query=query", "--out=labels.csv"
        detector = "--detector=custom", "--settings={function: 'cached_detector:detect'}"
        run_salnet("predict", *paths, *detector, "--model=local-dir:encoder", "--size=32")
        return Path("labels.csv").read_text(), Path("labels.html").read_text()

    return run_predict


def test_predict_twice_encodes_nothing_and_writes_same_labels_and_gallery(run_command, spy):
    expected = run_command()
    assert spy.pop_count() == FIT_COUNT + QUERY_COUNT

    assert run_command() == expected
    assert spy.pop_count() == 0


@pytest.mark.usefixtures("random_timm_weights")
def test_preset_with_all_photos_cached_does_not_load_encoder(queries):
    expected = create_classifier(model="dinov2", size=42).scores(queries)

    classifier = create_classifier(model="dinov2", size=42)

    np.testing.assert_array_equal(classifier.scores(queries), expected)
    assert classifier.source.loaded_model.model.encoder is None


@pytest.mark.usefixtures("random_timm_weights")
def test_preset_shared_by_threads_loads_encoder_once(queries, monkeypatch):
    create_classifier(model="dinov2", size=42)
    classifier = create_classifier(model="dinov2", size=42)  # The examples are now cached.
    create_encoder = Mock(wraps=pretrained.PretrainedEncoder)
    monkeypatch.setattr(pretrained, "PretrainedEncoder", create_encoder)

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(classifier.scores, [queries[:1], queries[1:2]]))

    create_encoder.assert_called_once()


def test_loading_preset_imports_neither_timm_nor_numba():
    program = (
        "import sys\n"
        "from salnet_train.prediction.embeddings import EmbeddingSource\n"
        "EmbeddingSource('dinov2', 'none', None, None)\n"
        "assert sys.modules.keys().isdisjoint(['timm', 'numba'])"
    )
    environment = os.environ | {"SALNET_CACHE_MB": "0"}  # Hashing would download the weights.
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)


def test_predict_after_failure_on_truncated_photo_encodes_only_repaired_photo(
    run_command, spy, rng
):
    # The truncated photo is followed by more photos, both in its lookup group and in the next one.
    paths = write_photos("query", embeddings.LOOKUP_SIZE + 10, rng)
    content = paths[-20].read_bytes()
    paths[-20].write_bytes(content[:-300])
    with pytest.raises(InputError, match=str(paths[-20])):
        run_command()
    assert spy.pop_count() == FIT_COUNT + len(paths) - 1
    paths[-20].write_bytes(content)

    labels, _ = run_command()

    assert spy.pop_count() == 1
    assert labels.count("query/") == len(paths)


def test_scores_after_interruption_at_ninety_percent_encode_only_remaining_photos(spy, rng):
    paths = write_photos("query", 160, rng)
    spy.max_count = FIT_COUNT + 144
    with pytest.raises(KeyboardInterrupt):
        create_classifier().scores(paths)
    spy.pop_count()

    scores = create_classifier().scores(paths)

    assert spy.pop_count() == 16
    np.testing.assert_array_equal(scores[128:], compute_uncached_scores(paths[128:]))


@pytest.mark.parametrize(
    "options", [{}, {"model": "mini", "size": None}], ids=["frozen_encoder", "trained_run"]
)
def test_scores_from_partly_filled_cache_equal_uncached_scores(queries, options):
    create_classifier(**options).scores(queries[3:4])

    scores = create_classifier(**options).scores(queries)

    np.testing.assert_array_equal(scores, compute_uncached_scores(queries, **options))


def test_scores_inside_autocast_do_not_change_cached_features(queries):
    with torch.autocast("cpu", torch.bfloat16):
        create_classifier().scores(queries)

    scores = create_classifier().scores(queries)

    np.testing.assert_array_equal(scores, compute_uncached_scores(queries))


def test_scores_of_copied_photos_encode_nothing(queries, spy):
    expected = create_classifier().scores(queries)
    spy.pop_count()
    copies = [shutil.copy(path, f"copy_{path.name}") for path in queries]

    np.testing.assert_array_equal(create_classifier().scores(copies), expected)
    assert spy.pop_count() == 0


def test_scores_of_replaced_photo_with_same_timestamp_use_new_content(queries):
    classifier = create_classifier()
    classifier.scores(queries[:1])
    status = queries[0].stat()
    shutil.copy(queries[1], queries[0])
    os.utime(queries[0], ns=(status.st_atime_ns, status.st_mtime_ns))

    np.testing.assert_array_equal(classifier.scores(queries[:1]), classifier.scores(queries[1:2]))


def test_scores_of_photo_replaced_after_lookup_do_not_corrupt_cache(queries, monkeypatch):
    classifier = create_classifier()
    original_path = shutil.copy(queries[0], "original.jpg")
    read_photo = encoding.read_photo

    def replace_and_read_photo(photo, min_size):
        shutil.copy(queries[1], photo)
        return read_photo(photo, min_size)

    with monkeypatch.context() as patch:
        patch.setattr(encoding, "read_photo", replace_and_read_photo)
        classifier.scores(queries[:1])

    expected = compute_uncached_scores([original_path])
    np.testing.assert_array_equal(classifier.scores([original_path]), expected)


def change_pooling():
    config_path = Path("encoder/config.json")
    config = json.loads(config_path.read_text())
    config["model_args"] = config.get("model_args", {}) | {"global_pool": "avg", "fc_norm": False}
    config_path.write_text(json.dumps(config))


def change_detector_source():
    with Path("cached_detector.py").open("a") as file:
        file.write("  # An edit.")


def change_detector_dependency():
    Path("cached_constants.py").write_text("CHANNEL = 1")


@pytest.mark.parametrize(
    "change_file",
    [save_encoder, change_pooling, change_detector_source, change_detector_dependency],
)
def test_classifier_after_change_of_model_or_detector_file_encodes_again(spy, change_file):
    create_classifier()
    spy.pop_count()
    change_file()
    unload_detector()

    create_classifier()

    assert spy.pop_count() == FIT_COUNT


@pytest.mark.parametrize(
    ("first_options", "second_options"),
    [
        ({}, {"size": 48}),
        ({}, {"detector": "none", "settings": None}),
        ({"detector": "rbd", "settings": {}}, {"detector": "rbd", "settings": {"superpixels": 50}}),
    ],
    ids=["size", "detector", "detector_settings"],
)
def test_classifier_with_other_options_encodes_again(spy, first_options, second_options):
    create_classifier(**first_options)
    create_classifier(**second_options)
    assert spy.pop_count() == 2 * FIT_COUNT


def test_classifier_with_other_precision_encodes_again(spy, monkeypatch):
    for value in "01":
        monkeypatch.setenv("SALNET_FLOAT32", value)
        create_classifier()
    assert spy.pop_count() == 2 * FIT_COUNT


def test_classifier_with_other_preprocessing_version_encodes_again(spy, monkeypatch):
    create_classifier()
    monkeypatch.setattr(fingerprint, "PREPROCESSING_VERSION", fingerprint.PREPROCESSING_VERSION + 1)
    create_classifier()
    assert spy.pop_count() == 2 * FIT_COUNT


def test_scores_with_corrupt_entry_compute_and_repair_only_that_entry(
    queries, spy, cache_directory
):
    classifier = create_classifier()
    expected = classifier.scores(queries)
    spy.pop_count()
    os.truncate(next(cache_directory.glob(f"*-{hash_file(queries[0])}")), 100)

    np.testing.assert_array_equal(classifier.scores(queries), expected)
    np.testing.assert_array_equal(classifier.scores(queries), expected)
    assert spy.pop_count() == 1


def test_scores_with_unwritable_cache_succeed_and_log_once(queries, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(queries[0].resolve()))  # A file, not a directory.

    scores = create_classifier().scores(queries)

    np.testing.assert_array_equal(scores, compute_uncached_scores(queries))
    assert capsys.readouterr().err.count("Cannot write to the embedding cache") == 1


def test_scores_during_and_after_full_disk_equal_uncached_scores(queries, limit_file_size, capsys):
    classifier, expected = create_classifier(), compute_uncached_scores(queries)
    with limit_file_size(100):
        scores = classifier.scores(queries)

    np.testing.assert_array_equal(scores, expected)
    assert "File too large" in capsys.readouterr().err
    np.testing.assert_array_equal(classifier.scores(queries), expected)


def test_scores_of_missing_file_raise_input_error():
    with pytest.raises(InputError, match=r"missing\.jpg"):
        create_classifier().scores(["missing.jpg"])
