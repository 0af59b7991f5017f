"""The model and the detector of a saved classifier, which its file only refers to."""

from pathlib import Path
from typing import Any

from salnet_train.config.columns import NO_DETECTOR
from salnet_train.prediction.classifier_file import ModelReference, StoredClassifier
from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.runs.files import RECORD_FILE
from salnet_train.runs.persistence import read_episodic_run
from salprep.detectors import DETECTORS, validate_detector_settings
from salprep.errors import InputError
from salprep.io.content_hashes import LOCAL_MODEL_PREFIX
from salprep.io.hashing import hash_json


def create_reference(
    source: EmbeddingSource, model: str | Path, settings: dict[str, Any] | None, size: int | None
) -> ModelReference:
    """Return the arguments that create `source` again, from any working directory.

    `model`, `settings` and `size` are the arguments that `source` was created with.
    """
    name = str(model)
    if name.startswith(LOCAL_MODEL_PREFIX):
        name = LOCAL_MODEL_PREFIX + _resolve_path(name.removeprefix(LOCAL_MODEL_PREFIX))
    elif Path(name, RECORD_FILE).exists():
        name = _resolve_path(name)
    metadata = source.detector.metadata if source.detector else {"detector": NO_DETECTOR}
    detector = metadata["detector"]
    settings = validate_detector_settings(detector, settings) if source.detector else {}
    if settings.get("weights"):
        settings["weights"] = _resolve_path(settings["weights"])
    # A custom function may be moved or edited, so its name and its source are not hashed.
    detector_hash = hash_json(metadata | {"function": None, "source": None})
    return ModelReference(
        model=name, detector=detector, settings=settings, size=size, detector_hash=detector_hash
    )


def load_referenced_model(
    path: Path,
    stored: StoredClassifier,
    model: str | Path | None,
    settings: dict[str, Any] | None,
) -> tuple[EmbeddingSource, ModelReference]:
    """Load the model and the detector of the classifier `stored`, which was read from `path`.

    Args:
        path: The classifier's file, for error messages.
        stored: The file's content.
        model: A replacement for the stored name or location of the model.
        settings: A replacement for the stored settings of the detector.

    Returns:
        The loaded model and detector, and the reference to them after the replacements.

    Raises:
        InputError: If the model or the detector is missing or differs from the one that `stored`
            was fitted with, or if it runs a user's code that `model` or `settings` does not name.
    """
    reference = stored.reference
    # A file from someone else must not be able to choose code to import and run.
    if not settings and reference.detector not in {*DETECTORS, NO_DETECTOR}:
        function = reference.settings.get("function")
        raise InputError(
            f"{path} uses the detector function {function}. If you trust that code, pass "
            f"--settings '{{function: \"{function}\"}}' to allow it."
        )
    if not model:
        _check_no_plugins(Path(reference.model), path)
    # The bundled weights are not compared, so that the file still opens if a release updates them.
    compares_detector = bool(settings or reference.settings.get("weights"))
    settings = settings or reference.settings
    model = model or reference.model
    try:
        source = EmbeddingSource(model, reference.detector, settings, reference.size)
    except InputError as error:
        raise InputError(
            f"Cannot load the model or the detector of {path}: {error}\nIf their files have moved, "
            "pass the new locations with --model or --settings."
        ) from None
    if source.loaded_model.weights_hash != stored.weights_hash:
        raise InputError(
            f"The model {model} differs from the model that {path} was fitted with. "
            "Pass the original model with --model, or run `salnet fit` again."
        )
    new_reference = create_reference(source, model, settings, reference.size)
    if compares_detector and new_reference.detector_hash != reference.detector_hash:
        raise InputError(
            f"The detector {reference.detector} has other weights or settings than the detector "
            f"that {path} was fitted with, whose settings were {reference.settings}. Pass the "
            "original weights or settings with --settings, or run `salnet fit` again."
        )
    return source, new_reference


def _check_no_plugins(run_directory: Path, classifier_path: Path) -> None:
    """Raise InputError if `run_directory` holds a run whose method imports a user's code."""
    if not (run_directory / RECORD_FILE).exists():
        return
    if plugin_paths := read_episodic_run(run_directory).config.hallucination.plugin_paths:
        raise InputError(
            f"{classifier_path} uses the model {run_directory}, which runs the code "
            f"{' and '.join(plugin_paths)}. If you trust that code, pass --model {run_directory} "
            "to allow it."
        )


def _resolve_path(path: str | Path) -> str:
    return str(Path(path).expanduser().resolve())
