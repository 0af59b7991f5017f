"""Recognition of the current outputs of SalNet 0.1.0.dev0, which wrote no key files.

A store or run of that release records the fingerprint of its input store. If the fingerprint and
the settings match, the workflow adopts the output: it writes a key file instead of running the job.
"""

from pathlib import Path
from typing import Any

from salnet_train.artifacts.artifact import Artifact
from salprep.errors import InputError
from salprep.io.hashing import hash_file
from salprep.runtime.stage_versions import STAGE_VERSIONS

# The stage versions that give the same outputs as 0.1.0.dev0, in dependency order. A fingerprint
# does not cover versions, so once a stage's version is incremented, no output of that stage or of
# a later stage is adopted.
_COMPATIBLE_VERSIONS = {"demo": 1, "detect": 4, "crop": 1, "dilate": 1, "pretrain": 5, "train": 4}
# A learned detector's maps are only unchanged for images up to its smallest input size, in pixels.
_MAX_LEARNED_DETECTOR_SIZE = 128


def can_adopt(artifact: Artifact) -> bool:
    """Return whether `artifact` has no key file, but its outputs match its settings and inputs."""
    if artifact.key_path.exists() or not artifact.has_outputs:
        return False
    if not _has_compatible_version(artifact.stage) or not all(map(Path.exists, artifact.inputs)):
        return False
    try:
        match artifact.stage:
            case "demo":
                # In that release, Snakemake added this file to a completed directory.
                return (artifact.outputs[0] / ".snakemake_timestamp").exists()
            case "crop" | "dilate":
                return _is_matching_store(artifact)
            case "pretrain" | "train":
                return _is_matching_run(artifact)
    except InputError:  # An input or an output is corrupt.
        pass
    return False


def _has_compatible_version(stage: str) -> bool:
    """Return whether `stage` and all the stages before it have their `_COMPATIBLE_VERSIONS`."""
    for name, version in _COMPATIBLE_VERSIONS.items():
        if STAGE_VERSIONS[name] != version:
            return False
        if name == stage:
            return True
    return False


def _read_attributes(path: Path) -> dict[str, Any]:
    """Return the attributes and the settings of the store at `path`."""
    from salprep.io.store import open_store, read_store_settings

    with open_store(path) as store:
        return dict(store.attrs) | read_store_settings(store)


def _has_compatible_maps(attributes: dict[str, Any]) -> bool:
    """Return whether the detector of the store with `attributes` still computes the same maps."""
    return "weights" not in attributes or attributes["size"] <= _MAX_LEARNED_DETECTOR_SIZE


def _is_matching_store(artifact: Artifact) -> bool:
    """Return whether a saliency or dilated store records the settings and inputs of `artifact`."""
    input_store_path, *weights_paths = artifact.inputs
    expected = artifact.settings | {"inputs": _read_attributes(input_store_path)["fingerprint"]}
    expected.pop("detect_version", None)  # Only keys have this setting.
    if weights_paths:
        expected["weights"] = hash_file(weights_paths[0])
    actual = _read_attributes(artifact.outputs[0])
    return _has_compatible_maps(actual) and expected.items() <= actual.items()


def _is_matching_run(artifact: Artifact) -> bool:
    """Return whether the run.json of `artifact` records the fingerprint of the input store.

    The settings need no comparison, because the run's path contains their hash.
    """
    from salnet_train.runs.records import RunRecord

    _, record_path = artifact.outputs
    attributes = _read_attributes(artifact.inputs[0])
    recorded_fingerprint = RunRecord.read_file(record_path).store.fingerprint
    return _has_compatible_maps(attributes) and recorded_fingerprint == attributes["fingerprint"]
