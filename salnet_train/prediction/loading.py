"""Loading a model by name, together with the preprocessing that its inputs need."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from salnet_train.backends.base import Backend
from salnet_train.config.columns import NO_DETECTOR
from salnet_train.config.defaults import read_default_settings
from salnet_train.config.method import Method
from salnet_train.data.metadata import StoreMetadata
from salnet_train.models.interface import FewShotModel, InputSizes, create_model
from salnet_train.runs.files import RECORD_FILE, list_bundled_runs, resolve_run_directory
from salnet_train.runs.persistence import EpisodicRun, load_run_model, read_episodic_run
from salprep.detectors import (
    PREVIOUS_BUNDLED_WEIGHTS_HASHES,
    Detector,
    get_detector_metadata,
    load_detector,
)
from salprep.errors import InputError
from salprep.io.hashing import hash_json
from salprep.learning.timm_sources import InputSizeError
from salprep.runtime.settings import validate_settings
from salprep.stages.dilation import dilate

DEFAULT_MODEL = "dinov2"


@dataclass(frozen=True)
class LoadedDetector:
    """A saliency detector, and its name, settings and file hashes as `metadata`."""

    detect_images: "Detector"
    metadata: dict[str, Any]


@dataclass(frozen=True)
class LoadedModel:
    """A model in evaluation mode, and the description of its inputs.

    Attributes:
        model: The model.
        training_store: The store of the model's run, or None if the model has no run.
    """

    model: FewShotModel
    training_store: StoreMetadata | None = None

    @property
    def input_sizes(self) -> InputSizes:
        """The sides of the squares that photos are resized to."""
        return self.model.get_input_sizes(self.training_store.size if self.training_store else None)

    @cached_property
    def weights_hash(self) -> str:
        """A hash of the model's weights and of whether it uses masks."""
        return hash_json([self.model.hash_weights(), self.model.method.segmented])

    @property
    def dilation_radii(self) -> list[float]:
        """The radii of the dilated masks that the model takes in addition to the saliency map."""
        return self.training_store.radii if self.training_store else []

    def create_masks(self, saliency_maps: np.ndarray) -> np.ndarray:
        """Convert (n, h, w) uint8 `saliency_maps` to the model's (n, h, w, 1 + radii) masks."""
        dilated_masks = [
            np.stack([dilate(saliency_map, radius) for saliency_map in saliency_maps])
            for radius in self.dilation_radii
        ]
        return np.stack([saliency_maps, *dilated_masks], -1)

    def load_detector(
        self, name: str | None, settings: dict[str, Any] | None
    ) -> LoadedDetector | None:
        """Load the detector `name` with `settings`, or the model's default if `name` is None.

        Returns:
            The detector, or None if the selected name is NO_DETECTOR.

        Raises:
            InputError: If `settings` are given without a detector, or if both arguments are
                omitted but the model was trained with non-default detector settings.
        """
        uses_defaults = not name and not settings
        name = name or self._get_default_detector_name()
        if name == NO_DETECTOR:
            if settings:
                raise InputError(
                    "--settings configures a detector, but the detector is 'none'. Omit "
                    "--settings, or select a detector with --detector."
                )
            return None
        if uses_defaults and self.training_store and self.training_store.detector:
            _check_default_settings(name, self.training_store)
        return LoadedDetector(load_detector(name, settings), get_detector_metadata(name, settings))

    def _get_default_detector_name(self) -> str:
        """Return the detector that the model was trained with, or else the default setting.

        A model that uses no masks gets NO_DETECTOR.
        """
        if not self.model.method.segmented:
            return NO_DETECTOR
        if self.training_store and self.training_store.detector:
            return self.training_store.detector
        return read_default_settings()["detector"]


def load_model(
    name: str | Path, backend: Backend, image_size: int | None = None, *, lazy: bool = False
) -> LoadedModel:
    """Load a model for prediction or export.

    Args:
        name: In order of precedence, a run directory, a built-in method with a pre-trained encoder,
            a timm model or a bundled run.
        backend: The backend to compute with.
        image_size: The input side of a pre-trained encoder. The default is `encoder_size`, or the
            encoder's native size if the encoder does not support the default of `encoder_size`.
        lazy: Whether to defer loading a preset's encoder, which is slow. The caller must then call
            the model's `load_pretrained_weights` before it encodes an image.

    Raises:
        InputError: If the model `name` does not exist, or does not support `image_size`.
    """
    encoder_methods = _read_encoder_methods()
    if not (Path(name) / RECORD_FILE).exists():
        if str(name) in encoder_methods:
            method = _create_method(encoder_methods[str(name)], image_size)
            return LoadedModel(create_model(method, backend, lazy=lazy).eval())
        if str(name) not in list_bundled_runs() and _is_timm_model_name(str(name)):
            method_settings = encoder_methods[DEFAULT_MODEL] | {"encoder": str(name)}
            return _load_timm_model(method_settings, backend, image_size)
    try:
        directory = resolve_run_directory(Path(name))
    except InputError as error:
        raise InputError(
            f"{error} It is also not a timm model, or one of {', '.join(encoder_methods)}."
        ) from None
    run = read_episodic_run(directory)
    if image_size is not None:
        run = _replace_encoder_size(run, image_size)
    return LoadedModel(load_run_model(run, backend), run.record.store)


def _replace_encoder_size(run: EpisodicRun, size: int) -> EpisodicRun:
    """Return `run` with `encoder_size` set to `size`, or raise InputError if it has no encoder."""
    method = run.config.hallucination
    if "encoder_size" not in method.network_spec.settings:
        raise InputError(
            f"size={size} is not supported for a trained run, which uses the image size that it "
            "was trained on. Omit --size."
        )
    method = validate_settings(Method, method.model_dump() | {"encoder_size": size})
    return run._replace(config=run.config.model_copy(update={"hallucination": method}))


def _read_encoder_methods() -> dict[str, dict[str, Any]]:
    """Return the settings of each built-in method that names a pre-trained encoder."""
    methods = read_default_settings()["methods"]
    return {name: settings for name, settings in methods.items() if "encoder" in settings}


def _create_method(method_settings: dict[str, Any], image_size: int | None) -> Method:
    """Return the method with `method_settings`. `image_size` overrides its `encoder_size`."""
    overrides = {} if image_size is None else {"encoder_size": image_size}
    return validate_settings(Method, method_settings | overrides)


def _is_timm_model_name(name: str) -> bool:
    # The import is deferred, because timm takes seconds to import.
    from salprep.learning.timm_models import is_timm_model_name

    return is_timm_model_name(name)


def _load_timm_model(
    method_settings: dict[str, Any], backend: Backend, image_size: int | None
) -> LoadedModel:
    """Load the frozen encoder of `method_settings`. `load_model` describes `image_size`."""
    try:
        model = create_model(_create_method(method_settings, image_size), backend)
    except InputSizeError as error:
        if image_size is not None:
            raise
        return _load_timm_model(method_settings, backend, error.native_size)
    return LoadedModel(model.eval())


def _check_default_settings(detector_name: str, training_store: StoreMetadata) -> None:
    """Raise InputError unless `training_store` was made with the detector's default settings.

    The weights that an earlier release bundled count as the default weights, so that a model from
    that release still works.
    """
    training_settings = training_store.model_dump()
    default_settings = get_detector_metadata(detector_name)
    if training_settings.get("weights") in PREVIOUS_BUNDLED_WEIGHTS_HASHES.get(detector_name, []):
        del default_settings["weights"]
    for key, default_value in default_settings.items():
        if training_settings[key] != default_value:
            raise InputError(
                f"This model was trained on maps from {detector_name} with "
                f"{key}={training_settings[key]}, but the default is {default_value}. Pass "
                f"--settings '{{{key}: ...}}' with the value used in training, or pass "
                f"--detector {detector_name} to use the detector's default settings."
            )
