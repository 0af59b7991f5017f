"""The file of a saved classifier, which docs/formats.md describes."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import JSONDecodeError
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from salnet_train.prediction.encoding import convert_to_bytes, convert_to_tensor
from salnet_train.prediction.quantization import QuantizedFeatures
from salnet_train.prediction.training_set import Example, TrainingSet
from salnet_train.prediction.validation import Validation
from salprep.errors import CorruptFileError, InputError
from salprep.io.hashing import hash_json
from salprep.learning.weights import hash_tensors, read_weights, write_weights

FILE_KIND = "classifier"


class ModelReference(BaseModel):
    """The arguments of the `EmbeddingSource` that encoded a classifier's photos."""

    model: str
    detector: str
    settings: dict[str, Any]
    size: int | None
    detector_hash: str  # A hash of the detector's weights and settings, without their paths.


class StoredClassifier(NamedTuple):
    """The content of a classifier's file."""

    reference: ModelReference
    weights_hash: str  # The hash of the model's weights, which are not in the file.
    training_set: TrainingSet
    validation: Validation


class _Header(BaseModel):
    """The part of a `StoredClassifier` that is stored as JSON."""

    reference: ModelReference
    weights_hash: str
    validation: Validation
    classes: list[str | int]
    class_indices: list[int]
    file_names: list[str]
    digests: list[str]
    thumbnail_lengths: list[int]
    is_correction: list[bool]


def write_classifier(path: Path, classifier: StoredClassifier) -> None:
    """Write `classifier` to `path` atomically. Its labels must be strings or integers."""
    training_set = classifier.training_set
    for label in training_set.classes:
        if not isinstance(label, str | Integral):
            raise InputError(
                f"Cannot save {path}. Expected each label to be a string or an integer, but got "
                f"{label!r}. Convert the labels to strings, and fit the classifier again."
            )
    examples = training_set.examples
    header = _Header(
        reference=classifier.reference,
        weights_hash=classifier.weights_hash,
        validation=classifier.validation,
        classes=list(training_set.classes),
        class_indices=training_set.list_class_indices(),
        # A file name may contain bytes that are not UTF-8, which JSON cannot hold.
        file_names=[example.file_name.encode(errors="replace").decode() for example in examples],
        digests=[example.digest.hex() for example in examples],
        thumbnail_lengths=[len(example.thumbnail) for example in examples],
        is_correction=[example.is_correction for example in examples],
    ).model_dump(mode="json")
    items_by_name = {
        "query": [example.query for example in examples],
        "unlabelled": training_set.unlabelled,
        "unrelated": training_set.unrelated,
    }
    if not all(torch.equal(example.support.levels, example.query.levels) for example in examples):
        items_by_name["support"] = [example.support for example in examples]
    tensors = {"thumbnails": convert_to_tensor(b"".join(example.thumbnail for example in examples))}
    for name, items in items_by_name.items():
        if items:
            features = QuantizedFeatures.stack_items(items)
            tensors |= {f"{name}.levels": features.levels, f"{name}.scales": features.scales}
    settings = {"header": header, "checksum": _compute_checksum(header, tensors)}
    write_weights(path, FILE_KIND, tensors, settings)


def read_classifier(path: Path) -> StoredClassifier:
    """Read the classifier at `path`.

    Raises:
        InputError: If the file is missing, corrupt, not a classifier or from a newer release.
    """
    check_classifier_exists(path)
    try:
        tensors, settings = read_weights(path, FILE_KIND)
        is_intact = settings["checksum"] == _compute_checksum(settings["header"], tensors)
        header = _Header.model_validate(settings["header"])
    except CorruptFileError:
        raise CorruptFileError(
            f"{path} is not a SalNet classifier, or is truncated or corrupt. Pass a file that "
            "`salnet fit` wrote, or restore this file from a backup."
        ) from None
    except (KeyError, TypeError, ValidationError, JSONDecodeError):
        is_intact = False
    if not is_intact:
        raise CorruptFileError(
            f"{path} is corrupt: its content does not match its checksum. Restore the file from a "
            "backup, or create it again with `salnet fit`."
        )

    def read_items(name: str) -> list[QuantizedFeatures]:
        if f"{name}.levels" not in tensors:
            return []
        return QuantizedFeatures(tensors[f"{name}.levels"], tensors[f"{name}.scales"]).split_items()

    classes: list[Any] = header.classes
    example_fields = zip(
        [classes[index] for index in header.class_indices],
        header.file_names,
        map(bytes.fromhex, header.digests),
        read_items("support") or read_items("query"),
        read_items("query"),
        map(convert_to_bytes, tensors["thumbnails"].split(header.thumbnail_lengths)),
        header.is_correction,
        strict=True,
    )
    examples = [Example(*fields) for fields in example_fields]
    training_set = TrainingSet(classes, examples, read_items("unlabelled"), read_items("unrelated"))
    return StoredClassifier(header.reference, header.weights_hash, training_set, header.validation)


def check_classifier_exists(path: Path) -> None:
    """Raise InputError if there is no file at `path`."""
    if not path.is_file():
        raise InputError(f"There is no classifier file at {path}. Create one with `salnet fit`.")


@contextmanager
def lock_classifier(path: Path) -> Iterator[None]:
    """Wait until no other command is changing the classifier at `path`, and hold its lock.

    The lock is a separate hidden file, because each write replaces the file at `path`.
    """
    with path.with_name(f".{path.name}.lock").open("a") as lock_file:
        with suppress(OSError):  # Some network file systems do not support locks.
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def _compute_checksum(header: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    """Return a hash of `header`, and of the names and values of `tensors`."""
    names = sorted(tensors)
    return hash_json([header, names, hash_tensors(tensors[name] for name in names)])
