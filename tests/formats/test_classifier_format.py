"""A classifier that any release has saved must remain usable, and must give the same results.

Each archive classifier_vN.zip has a classifier in format version N, its small encoder, some photos
and their predictions. Never change a released archive. For a new format version, add one with
`python tests/formats/test_classifier_format.py tests/formats/classifier_v2.zip`.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from salnet import Classifier
from salprep.datasets.demo import generate_demo_image

ARCHIVE_PATHS = sorted(Path(__file__).parent.glob("classifier_v*.zip"))
MODEL = "local-dir:encoder"
IMAGE_SIZE = 32
CLASS_INDEX_BY_LABEL = {"red": 0, "green": 16, "blue": 27}


def compute_results(classifier):
    """Return the results for the directory `photos`, with the keys of expected.json."""
    photo_paths = sorted(Path("photos").iterdir())
    return {
        "classes": classifier.classes,
        "labels": [prediction.label for prediction in classifier.predict(photo_paths)],
        "scores": classifier.scores(photo_paths).tolist(),
    }


@pytest.fixture(params=ARCHIVE_PATHS, ids=lambda path: path.stem)
def archived_classifier(request, tmp_path, monkeypatch):
    """The classifier of one archive, which is extracted into the working directory."""
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SALNET_FLOAT32", "1")
    return Classifier.load("shapes.salnet", model=MODEL)


def test_archived_classifier_gives_expected_results(archived_classifier):
    actual = compute_results(archived_classifier)
    expected = json.loads(Path("expected.json").read_text())
    np.testing.assert_allclose(actual.pop("scores"), expected.pop("scores"), rtol=0, atol=0.02)
    assert actual == expected


def test_archived_classifier_keeps_its_correction_after_update(archived_classifier):
    archived_classifier.update({"red": ["photos/green0.png"]}, remove=["blue"])
    assert archived_classifier.predict(["photos/green0.png"])[0].label == "unknown"


def write_small_encoder():
    """Write a vision transformer with random weights to the directory `encoder`."""
    arguments = {"img_size": IMAGE_SIZE, "patch_size": 4, "embed_dim": 16, "depth": 1}
    model = timm.create_model("test_vit", num_classes=0, **arguments)
    timm.models.save_for_hf(model, "encoder", model_args=arguments, safe_serialization=True)


def create_archive(archive_path):
    """Write the archive for the current format version to `archive_path`."""
    os.environ["SALNET_FLOAT32"] = "1"
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_small_encoder()
        Path("photos").mkdir()
        examples, unlabelled = {}, []
        for label, class_index in CLASS_INDEX_BY_LABEL.items():
            images = [generate_demo_image(class_index, rng)[0][::2, ::2] for _ in range(5)]
            examples[label] = images[:2]
            unlabelled.append(images[2])
            for index, image in enumerate(images[3:]):
                Image.fromarray(image).save(f"photos/{label}{index}.png")
        classifier = Classifier(
            examples, MODEL, unlabelled=unlabelled, detector="rbd", size=IMAGE_SIZE
        )
        classifier.update(corrections={"unknown": ["photos/green0.png"]})
        classifier.save("shapes.salnet")
        Path("expected.json").write_text(json.dumps(compute_results(classifier)))
        shutil.make_archive(str(archive_path.with_suffix("")), "zip")


if __name__ == "__main__":
    create_archive(Path(sys.argv[1]).resolve())
