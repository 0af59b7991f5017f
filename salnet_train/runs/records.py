"""The JSON records of runs and evaluations. This module does not import torch.

The field names are the keys in the files, which docs/formats.md describes. A field that becomes a
column of a result table holds "" where it has no value, because that is an empty cell.
"""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from salnet_train.config.columns import (
    DEFAULT_FRAMING,
    DEFAULT_QUERY_BACKGROUNDS,
    NOT_RECORDED,
    Framing,
    QueryBackgrounds,
)
from salnet_train.config.fields import OMITTED_IF_NONE, omit_if_equal
from salnet_train.config.method import OMITTED_IF_EMPTY
from salnet_train.config.run import EpisodicRunConfig, PretrainingRunConfig
from salnet_train.data.image_signatures import SignatureSet
from salnet_train.data.metadata import StoreMetadata
from salprep import __version__
from salprep.errors import CorruptFileError
from salprep.io.atomic import write_json
from salprep.io.format_version import check_format
from salprep.io.hashing import hash_json

FORMAT_VERSION = 1

type Blank = Literal[""]

OMITTED_IF_NOT_RECORDED = omit_if_equal(NOT_RECORDED)


def collect_versions() -> dict[str, str]:
    """Return the versions of SalNet, Python and the libraries that determine numerical results."""
    libraries = {name: version(name) for name in ("torch", "numpy", "numba")}
    return {"salnet": __version__, "python": platform.python_version()} | libraries


class Record(BaseModel):
    """The base class of records. A file also holds `format_version` and `kind`."""

    model_config = ConfigDict(frozen=True)

    kind: ClassVar[str]
    versions: dict[str, str] = Field(default_factory=collect_versions)

    def write_file(self, path: Path) -> None:
        """Write this record to `path` atomically."""
        header = {"format_version": FORMAT_VERSION, "kind": self.kind}
        write_json(path, header | self.model_dump())

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Read the record at `path`.

        Raises:
            InputError: If the file is corrupt, is of another kind, or is from a newer release.
        """
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise CorruptFileError(f"{path} is truncated or corrupt: {error}") from None
        heading = f"{path} is not a valid {cls.kind} record:"
        try:
            check_format(path, content, cls.kind, FORMAT_VERSION)
        except (KeyError, TypeError):
            raise CorruptFileError(
                f"{heading} expected a JSON object with the keys 'format_version' (an integer) "
                "and 'kind'."
            ) from None
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            lines = [heading]
            for field_error in error.errors():
                key_path = ".".join(map(str, field_error["loc"]))
                lines.append(f"{key_path}: {field_error['msg']}")
            raise CorruptFileError("\n  ".join(lines)) from None


class Hardware(BaseModel):
    """The device, thread count and dtype that a run was trained with."""

    device: str
    threads: int
    dtype: str


class ImageSignatures(BaseModel):
    """The signatures of the images that a run and its ancestors used."""

    train: SignatureSet  # The images that the weights were trained on.
    val: SignatureSet  # The images on which the best weights were selected.


class RunRecord(Record):
    """The contents of run.json.

    A run's ancestors are the run that initialised it, its TriR teacher, and their ancestors.
    """

    kind = "run"

    settings: EpisodicRunConfig | PretrainingRunConfig
    store: StoreMetadata
    hardware: Hardware
    seconds: dict[str, float]  # The training time of the run and of each ancestor, by run name.
    classes: list[str]  # The classes that the run or any ancestor was trained on.
    trainval: bool  # Whether the run or any ancestor was trained on the validation classes.
    family: str  # A hash that is equal for runs that differ only in their seeds.
    pretraining: int = 0  # The number of pre-training steps that the weights received.
    pretraining_seed: int | Blank = ""
    teacher: str = ""  # The method of the TriR teacher.
    val_accuracy: float | Blank = ""
    start: Annotated[str | None, OMITTED_IF_NONE] = None  # The run that gave the initial weights.
    best_step: Annotated[int | None, OMITTED_IF_NONE] = None  # The step whose weights were kept.
    # The size of each class that was too small for episodes, by split.
    left_out: Annotated[dict[str, dict[str, int]] | None, OMITTED_IF_NONE] = None
    # A run of 0.1.0.dev0 lacks `start_settings` and `image_signatures`.
    # The settings of the runs that provided the initial weights, oldest first.
    start_settings: Annotated[
        list[EpisodicRunConfig | PretrainingRunConfig] | None, OMITTED_IF_NONE
    ] = None
    image_signatures: Annotated[ImageSignatures | None, OMITTED_IF_NONE] = None

    @field_validator("settings", mode="before")
    @classmethod
    def validate_settings_by_run_type(cls, settings: Any) -> Any:
        """Validate `settings` against the one class that matches the type of run.

        Validation against the union would report the errors of both classes.
        """
        if isinstance(settings, EpisodicRunConfig | PretrainingRunConfig):
            return settings
        if isinstance(settings, dict) and "pretraining" in settings:
            return PretrainingRunConfig.model_validate(settings)
        return EpisodicRunConfig.model_validate(settings)


def compute_run_family(
    config: EpisodicRunConfig | PretrainingRunConfig,
    store: StoreMetadata,
    parents: Mapping[str, RunRecord],
) -> str:
    """Return the `family` of a run with `config` on `store`. `parents` is keyed by role."""
    parent_families = {role: parent.family for role, parent in parents.items()}
    unseeded_settings = config.model_dump() | {"seed": 0}
    return hash_json([unseeded_settings, store.model_dump(), parent_families])


class ResultRow(BaseModel):
    """The result of one evaluation. The fields are the first columns of a result table."""

    dataset: str
    detector: str
    method: str
    way: int
    shot: int
    recipe: str
    seed: int
    protocol: str
    accuracy: float
    ci95: float
    episodes: int
    train_seconds: int | Blank
    val_accuracy: float | Blank
    size: int
    source_size: str
    form: str
    skipped_images: int
    radii: str
    split: str
    part: str
    queries: int
    test_seed: int
    train_dataset: str
    train_part: str
    train_detector: str
    train_size: int
    train_radii: str
    train_way: int
    train_shot: int
    encoder: str
    alpha: float
    beta: float
    tau: float
    pretraining: int
    pretraining_seed: int | Blank
    teacher: str
    run: str
    recipe_changes: Annotated[str, OMITTED_IF_NOT_RECORDED] = NOT_RECORDED
    method_changes: Annotated[str, OMITTED_IF_NOT_RECORDED] = NOT_RECORDED
    leaked_images: Annotated[int | str, OMITTED_IF_NOT_RECORDED] = NOT_RECORDED
    duplicate_images: Annotated[int | str, OMITTED_IF_NOT_RECORDED] = NOT_RECORDED
    backbone: Annotated[str, OMITTED_IF_EMPTY] = ""  # It is empty for the default backbone.
    framing: Annotated[Framing, omit_if_equal(DEFAULT_FRAMING)] = DEFAULT_FRAMING
    train_framing: Annotated[Framing, omit_if_equal(DEFAULT_FRAMING)] = DEFAULT_FRAMING
    query_backgrounds: Annotated[QueryBackgrounds, omit_if_equal(DEFAULT_QUERY_BACKGROUNDS)] = (
        DEFAULT_QUERY_BACKGROUNDS
    )
    object_detector: Annotated[str, OMITTED_IF_EMPTY] = ""  # The names are separated by spaces.


class EvaluationRecord(Record):
    """The contents of an evaluation's JSON file."""

    kind = "evaluation"

    row: ResultRow
    store: StoreMetadata
    query_store: Annotated[StoreMetadata | None, OMITTED_IF_NONE] = None  # A store of composites.
    episodes_digest: str  # A hash that is equal for evaluations on the same episodes.
    family: str  # A hash that is equal for evaluations that differ only in the training seed.
    left_out: dict[str, int]  # The size of each class that was too small for episodes.
    seen_in_training: list[str]  # The evaluated classes that have the name of a training class.
    accuracies: list[float]  # The accuracy of each episode, in percent.
