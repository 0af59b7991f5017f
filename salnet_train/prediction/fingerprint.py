"""A hash of everything except the photo that determines an entry of the embedding cache."""

import hashlib
from importlib.metadata import version

import cv2
import numpy as np
import PIL
import pillow_heif
import torch

import salprep
from salnet_train.prediction.loading import LoadedDetector, LoadedModel
from salprep.io.hashing import hash_json
from salprep.runtime.device import get_precision_key, is_float32_requested

# Increment this after any change to how a photo is decoded, resized, masked, encoded or stored.
PREPROCESSING_VERSION = 4


def compute_fingerprint(loaded_model: LoadedModel, detector: LoadedDetector | None) -> str:
    """Return a hash of the model, the detector, the precision and the versions of the code."""
    model, sizes = loaded_model.model, loaded_model.input_sizes
    packages = salprep, cv2, PIL, pillow_heif, torch
    return hash_json(
        {
            "preprocessing_version": PREPROCESSING_VERSION,
            "package_versions": [package.__version__ for package in packages],
            "timm_version": version("timm"),  # Importing timm would take seconds.
            "precision": [get_precision_key(), is_float32_requested()],
            "weights": loaded_model.weights_hash,
            "model_settings": model.get_settings(),
            "plugin_sources": model.method.hash_plugin_sources(),
            "input_sizes": sizes,
            "dilation_radii": loaded_model.dilation_radii,
            "detector": _identify_detector(detector, sizes.mask) if detector else None,
        }
    )


def _identify_detector(detector: LoadedDetector, image_size: int) -> dict[str, object]:
    """Return the metadata of `detector` and, for a user's function, a hash of one of its maps.

    The metadata covers only the function's own source file. The function may also depend on other
    modules or on weights, so its saliency map of a generated image is hashed to detect changes.
    """
    if "function" not in detector.metadata:
        return detector.metadata
    try:
        (saliency_map,) = detector.detect_images([_generate_probe_image(image_size)])
    except Exception:  # The function may support only real photos.
        return detector.metadata
    return detector.metadata | {"probe": hashlib.sha256(saliency_map.tobytes()).hexdigest()}


def _generate_probe_image(size: int) -> np.ndarray:
    """Return a fixed (size, size, 3) uint8 image of a bright disc on a dark, noisy background."""
    image = np.random.default_rng(0).integers(128, size=(size, size, 3), dtype=np.uint8)
    y, x = np.mgrid[:size, :size] - size // 2
    image[np.hypot(y, x) < size / 4] += 128
    return image
