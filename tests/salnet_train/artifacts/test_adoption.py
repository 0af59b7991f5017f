"""The adoption of stores that have no key file."""

import pytest

from salnet_train.artifacts.adoption import can_adopt
from salnet_train.artifacts.artifact import Artifact
from salprep.io.store import create_store, open_store


def write_empty_store(path, kind, settings, input_fingerprint):
    """Write a store that has only attributes, and return its fingerprint."""
    with create_store(path, kind, settings) as store:
        store.attrs["inputs"] = input_fingerprint
    with open_store(path) as store:
        return store.attrs["fingerprint"]


@pytest.mark.parametrize(
    ("detector_settings", "size", "expected"),
    [
        ({"detector": "rbd"}, 224, True),
        ({"detector": "mnl", "weights": "a hash"}, 84, True),
        ({"detector": "mnl", "weights": "a hash"}, 224, False),
    ],
)
def test_can_adopt_saliency_store_unless_learned_detector_upsampled_its_maps(
    tmp_path, detector_settings, size, expected
):
    input_path, output_path = tmp_path / "images.h5", tmp_path / "saliency.h5"
    fingerprint = write_empty_store(input_path, "images", {"size": size}, "a hash")
    write_empty_store(output_path, "saliency", {"size": size} | detector_settings, fingerprint)
    assert can_adopt(Artifact("crop", [input_path], [output_path], detector_settings)) == expected
