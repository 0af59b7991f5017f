"""The registry of saliency detectors, and the functions that select a detector by name.

Importing this package imports neither torch nor Numba. The registry holds import paths, and an
implementation is imported only when its detector is loaded.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from salprep.detectors.settings import (
    CustomDetectorSettings,
    MnlTrainingSettings,
    NetworkSettings,
    RbdSettings,
    RfcnTrainingSettings,
)
from salprep.errors import InputError
from salprep.io.content_hashes import hash_files
from salprep.io.hashing import hash_file
from salprep.io.listing import list_images
from salprep.io.plugin_sources import hash_plugin_source
from salprep.runtime.plugins import find_source_file
from salprep.runtime.settings import Settings, validate_settings

if TYPE_CHECKING:
    import numpy as np

# A detector takes (height, width, 3) uint8 images, which may differ in size, and returns a
# (height, width) uint8 saliency map for each image.
type Detector = Callable[[Sequence[np.ndarray]], list[np.ndarray]]

BUNDLED_WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
# The hashes of the weights that earlier releases bundled, by detector name.
PREVIOUS_BUNDLED_WEIGHTS_HASHES = {"mnl": ["fed4c710f489facf"], "rfcn": ["7480603e2ca36233"]}


@dataclass(frozen=True, kw_only=True)
class DetectorSpec:
    """The description of a built-in detector.

    Attributes:
        settings_schema: The schema of the detector's settings.
        loader: The import path of a function that takes the settings as keyword arguments and
            returns a `Detector`.
        uses_gpu: Whether the detector runs on a GPU when one is available.
        network_class: The import path of the detector's `SaliencyNetwork` subclass, which
            `salprep export` writes as ONNX. None if the detector has no network.
        training_schema: The schema of the arguments of `salprep train NAME`, where NAME is the
            detector's name. None if the detector cannot be trained.
    """

    settings_schema: type[Settings]
    loader: str
    uses_gpu: bool
    network_class: str | None = None
    training_schema: type[Settings] | None = None


DETECTORS: dict[str, DetectorSpec] = {
    "rbd": DetectorSpec(
        settings_schema=RbdSettings,
        loader="salprep.detectors.classical.rbd:load_rbd_detector",
        uses_gpu=False,
    ),
    "mnl": DetectorSpec(
        settings_schema=NetworkSettings,
        loader="salprep.detectors.learned.mnl:Mnl.load_detector",
        uses_gpu=True,
        network_class="salprep.detectors.learned.mnl:Mnl",
        training_schema=MnlTrainingSettings,
    ),
    "rfcn": DetectorSpec(
        settings_schema=NetworkSettings,
        loader="salprep.detectors.learned.rfcn:Rfcn.load_detector",
        uses_gpu=True,
        network_class="salprep.detectors.learned.rfcn:Rfcn",
        training_schema=RfcnTrainingSettings,
    ),
}


def validate_detector_settings(name: str, settings: dict[str, Any] | None = None) -> dict[str, Any]:
    """Validate a detector's `settings`, without accessing the file system.

    Args:
        name: A key of `DETECTORS`, or any other name for a custom detector.
        settings: The settings that differ from the defaults.

    Returns:
        For a built-in detector, all settings, including the defaults. For a custom detector, only
        the setting that defines the detector: `maps` or `function`.

    Raises:
        InputError: A setting is invalid, or a custom detector does not set exactly one of `maps`
            and `function`.
    """
    schema = DETECTORS[name].settings_schema if name in DETECTORS else CustomDetectorSettings
    validated = validate_settings(schema, settings or {}, f"detectors.{name}").model_dump()
    if name in DETECTORS:
        return validated
    custom_settings = {key: value for key, value in validated.items() if value}
    if len(custom_settings) != 1:
        raise InputError(
            f"There is no detector '{name}'. Choose from {', '.join(DETECTORS)}, or define a "
            "custom detector with exactly one of the settings `maps` and `function`."
        )
    return custom_settings


def resolve_detector_settings(name: str, settings: dict[str, Any] | None = None) -> dict[str, Any]:
    """Validate a detector's `settings`, and locate the files that the settings refer to.

    Args:
        name: A key of `DETECTORS`, or any other name for a custom detector.
        settings: The settings that differ from the defaults.

    Returns:
        The validated settings, with `weights` and `maps` as `Path` objects. If `function` is set,
        the additional key `source` holds the path of the file that defines the function.

    Raises:
        InputError: A setting is invalid, or the weights file or the function's module is missing.
    """
    resolved = validate_detector_settings(name, settings)
    if "weights" in resolved:
        bundled_path = BUNDLED_WEIGHTS_DIRECTORY / f"{name}.safetensors"
        weights_path = Path(resolved["weights"] or bundled_path).expanduser()
        if not weights_path.is_file():
            raise InputError(
                f"The detector {name} has no weights file at {weights_path}. Correct the setting "
                f"`weights`, or create the file with `salprep train {name}`."
            )
        resolved["weights"] = weights_path
    if "maps" in resolved:
        resolved["maps"] = Path(resolved["maps"]).expanduser()
    if "function" in resolved:
        resolved["source"] = find_source_file(resolved["function"])
    return resolved


def get_detector_metadata(
    name: str, settings: dict[str, Any] | None = None, cache_directory: Path | None = None
) -> dict[str, Any]:
    """Return the values that determine a detector's output: its name, settings and file hashes.

    Args:
        name: A key of `DETECTORS`, or any other name for a custom detector.
        settings: The settings that differ from the defaults.
        cache_directory: The cache of `hash_files`, for a directory of precomputed maps.

    Returns:
        The result of `resolve_detector_settings`, with `name` under the key `detector`. Each path
        is replaced by a hash of the file's contents or of the directory's images, so that moving
        a file or directory does not change the result.

    Raises:
        InputError: A setting is invalid or refers to a missing file.
    """
    metadata: dict[str, Any] = {"detector": name}
    for key, value in resolve_detector_settings(name, settings).items():
        if key == "maps":
            metadata[key] = hash_files(value, list_images(value), cache_directory)
        elif key == "source":
            metadata[key] = hash_plugin_source(value)
        elif isinstance(value, Path):
            metadata[key] = hash_file(value)
        else:
            metadata[key] = value
    return metadata


def load_detector(name: str, settings: dict[str, Any] | None = None) -> Detector:
    """Load a detector by name.

    Args:
        name: A key of `DETECTORS`, or any other name for a custom detector.
        settings: The settings that differ from the defaults.

    Returns:
        A function from (height, width, 3) uint8 images to (height, width) uint8 saliency maps.

    Raises:
        InputError: A setting is invalid or refers to a missing file, or the detector is a
            directory of precomputed maps.
    """
    resolved = resolve_detector_settings(name, settings)
    if name in DETECTORS:
        return resolve_name(DETECTORS[name].loader)(**resolved)
    if "maps" in resolved:
        raise InputError(
            f"The detector {name} only reads precomputed maps from {resolved['maps']}, so it "
            f"cannot process new images. Use a built-in detector ({', '.join(DETECTORS)}), or "
            "define a custom detector with the setting `function` instead of `maps`."
        )
    # The import is deferred, because the module imports NumPy and OpenCV, which load slowly.
    from salprep.detectors.function import load_function_detector

    return load_function_detector(resolved["function"])
