"""The parents of an episodic run: the run that initialises it, and its TriR teacher."""

from pathlib import Path
from typing import NamedTuple

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.config.run import EpisodicRunConfig
from salnet_train.models.femn import Femn
from salnet_train.runs.files import RECORD_FILE, WEIGHTS_FILE, resolve_run_directory
from salnet_train.runs.persistence import load_run_weights
from salnet_train.runs.records import RunRecord
from salprep.errors import InputError
from salprep.io.hashing import hash_file


class ParentRun(NamedTuple):
    """A finished pre-training or episodic run."""

    directory: Path
    record: RunRecord

    def hash_weights(self) -> str:
        """Return a hash of the run's weights file."""
        return hash_file(self.directory / WEIGHTS_FILE)


def read_parent_run(path: Path) -> ParentRun:
    """Read the record of the run at `path`, or of the bundled run of that name.

    Raises:
        InputError: If the run is missing or corrupt, or if the source of its custom backbone,
            pooling or head has changed since training.
    """
    directory = resolve_run_directory(path)
    record = RunRecord.read_file(directory / RECORD_FILE)
    components = record.settings.architecture
    if isinstance(record.settings, EpisodicRunConfig):
        # The hallucination function has no weights, so a parent's function may have changed.
        components = record.settings.hallucination.model_copy(update={"function": ""})
    # `source` is a concatenation of hashes, which ends with the hash of the function.
    if not record.settings.source.startswith(components.hash_plugin_sources()):
        raise InputError(
            f"The source of {' or '.join(components.plugin_paths)} has changed since {directory} "
            "was trained, so that run cannot be used as --start or --teacher. Restore the source, "
            "or train that run again."
        )
    return ParentRun(directory, record)


def load_teacher(teacher_run: ParentRun | None, method: Method, backend: Backend) -> Femn | None:
    """Return the FEMN of `teacher_run`, or None if `method` does not use TriR.

    Raises:
        InputError: If `teacher_run` is missing although `method.beta` > 0, is given although
            `method.beta` is 0, or has the wrong network or backbone.
    """
    if teacher_run is None:
        if method.beta:
            raise InputError(
                f"beta={method.beta} requires --teacher. Pass the directory of a pre-training "
                f"run, or of a run that was trained with --method {method.teacher}."
            )
        return None
    if not method.beta:
        raise InputError(
            "--teacher requires a method with beta > 0, but beta is 0. Omit --teacher."
        )

    actual, expected = teacher_run.record.settings.architecture, method.teacher_method
    if (actual.network, actual.backbone_name) != (expected.network, expected.backbone_name):
        raise InputError(
            f"--teacher must be a run of the method {method.teacher}, with "
            f"network={expected.network} and backbone={expected.backbone_name}, but "
            f"{teacher_run.directory} has network={actual.network} and "
            f"backbone={actual.backbone_name}."
        )
    teacher = Femn(actual, backend)
    load_run_weights({"femn": teacher}, teacher_run.directory)
    return teacher
