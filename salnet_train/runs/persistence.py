"""Saving a model as a run directory, and loading it again."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from salnet_train.backends.base import Backend
from salnet_train.config.run import EpisodicRunConfig, PretrainingRunConfig
from salnet_train.data.reader import StoreReader
from salnet_train.models.interface import FewShotModel, create_model
from salnet_train.runs.files import RECORD_FILE, WEIGHTS_FILE, resolve_run_directory
from salnet_train.runs.records import Hardware, ImageSignatures, RunRecord, compute_run_family
from salprep.errors import InputError
from salprep.learning.weights import read_weights, write_weights

WEIGHTS_KIND = "salnet"


class EpisodicRun(NamedTuple):
    """A stored run that has a complete model."""

    directory: Path
    config: EpisodicRunConfig
    record: RunRecord


def read_episodic_run(path: Path) -> EpisodicRun:
    """Read the record of the run at `path`, or of the bundled run of that name.

    Raises:
        InputError: If the run is missing, has a corrupt record, or is a pre-training run.
    """
    directory = resolve_run_directory(path)
    record = RunRecord.read_file(directory / RECORD_FILE)
    if not isinstance(record.settings, EpisodicRunConfig):
        raise InputError(
            f"{directory} is a pre-training run, which has no head and cannot classify images. "
            "Use a run that `salnet train` wrote."
        )
    return EpisodicRun(directory, record.settings, record)


def read_start_settings(
    run_directory: Path, record: RunRecord
) -> list[EpisodicRunConfig | PretrainingRunConfig] | None:
    """Return the settings of the runs that provided the initial weights of `record`, oldest first.

    If `record` lacks `start_settings`, its start run is read from a sibling of `run_directory`,
    where the workflow keeps that run. The result is None if the start run is not there.
    """
    if record.start_settings is not None or not record.start:
        return record.start_settings or []
    start_directory = run_directory.resolve().with_name(record.start)
    if not (start_directory / RECORD_FILE).exists():
        return None
    start_record = RunRecord.read_file(start_directory / RECORD_FILE)
    # Another run may have the same name. Only the real start run's times are in `record.seconds`.
    if not start_record.seconds.items() < record.seconds.items():
        return None
    return list_lineage_settings(start_directory, start_record)


def list_lineage_settings(
    run_directory: Path, record: RunRecord
) -> list[EpisodicRunConfig | PretrainingRunConfig] | None:
    """Append `record.settings` to the result of `read_start_settings`, unless that is None."""
    start_settings = read_start_settings(run_directory, record)
    return None if start_settings is None else [*start_settings, record.settings]


def load_run_model(run: EpisodicRun, backend: Backend) -> FewShotModel:
    """Return the trained model of `run`, on the CPU and in evaluation mode.

    Raises:
        InputError: If the source file of one of the method's plugins has changed since training.
    """
    method = run.config.hallucination
    # A run of 0.1.0.dev0 recorded only the hash of the plugin's own file, which comes first.
    if method.plugin_paths and not method.hash_plugin_sources().startswith(run.config.source):
        raise InputError(
            f"The source file of {' or '.join(method.plugin_paths)} has changed since "
            f"{run.directory} was trained. Restore the file, or train the run again."
        )
    options = run.config.episodic.model_options._replace(shot=run.config.shot)
    model = create_model(method, backend, options)
    if stored_modules := model.get_stored_modules():
        load_run_weights(stored_modules, run.directory)
    return model.eval()


def load_run_weights(modules: Mapping[str, nn.Module], run_directory: Path) -> None:
    """Load a run's weights into `modules`, which are keyed by their prefix in the weights file.

    A module for which the run has no weights is left unchanged. For example, a pre-training run has
    no weights for the head.

    Raises:
        InputError: If the run has no weights at all, or has the weights of another architecture.
    """
    state, _ = read_weights(run_directory / WEIGHTS_FILE, WEIGHTS_KIND)
    if modules and not state:
        raise InputError(
            f"Expected a run with trained weights, but {run_directory} stores none, because its "
            "method is a frozen encoder."
        )
    for name, module in modules.items():
        prefix = f"{name}."
        module_state = {
            key.removeprefix(prefix): tensor
            for key, tensor in state.items()
            if key.startswith(prefix)
        }
        if not module_state:
            continue
        if _get_shapes(module_state) != _get_shapes(module.state_dict()):
            raise InputError(
                f"The weights in {run_directory} do not fit this method, because the run was "
                "trained with another `network`, `shared_encoder`, `backbone`, `pooling` or "
                "`head`. Use a run whose settings match the method's."
            )
        module.load_state_dict(module_state)


def collect_weights(modules: Mapping[str, nn.Module]) -> dict[str, Tensor]:
    """Return a copy of the tensors of `modules`, under the keys that `load_run_weights` expects."""
    state = nn.ModuleDict(modules).state_dict()
    return {key: tensor.clone() for key, tensor in state.items()}


def create_run_record(
    run_directory: Path,
    config: EpisodicRunConfig | PretrainingRunConfig,
    reader: StoreReader,
    backend: Backend,
    elapsed_seconds: float,
    image_signatures: ImageSignatures | None,
    parents: Mapping[str, RunRecord] | None = None,
) -> RunRecord:
    """Return a record with the fields that episodic and pre-training runs have in common.

    Args:
        run_directory: The run's directory, whose name identifies the run.
        config: The run's settings.
        reader: The reader of the training subset.
        backend: The backend that the run was trained with.
        elapsed_seconds: The time that this run took, excluding its parents.
        image_signatures: The signatures of the images that the run and its ancestors used.
        parents: The records of the run's parents, under the optional keys "start" and "teacher".
    """
    parents = parents or {}
    # Times are keyed by run name, so a parent that is both start and teacher counts once.
    seconds: dict[str, float] = {}
    classes = set(reader.classes)
    for parent in parents.values():
        seconds.update(parent.seconds)
        classes.update(parent.classes)
    seconds[run_directory.resolve().name] = round(elapsed_seconds, 1)

    device_name = torch.cuda.get_device_name() if reader.device.type == "cuda" else "cpu"
    return RunRecord(
        settings=config,
        store=reader.metadata,
        hardware=Hardware(
            device=device_name, threads=torch.get_num_threads(), dtype=str(backend.dtype)
        ),
        seconds=seconds,
        classes=sorted(classes),
        trainval=config.trainval or any(parent.trainval for parent in parents.values()),
        family=compute_run_family(config, reader.metadata, parents),
        image_signatures=image_signatures,
    )


def create_untrained_record(
    config: EpisodicRunConfig,
    reader: StoreReader,
    backend: Backend,
    image_signatures: ImageSignatures | None = None,
) -> RunRecord:
    """Return the record of a frozen encoder, which has no training time and no training classes.

    The arguments are as for `create_run_record`.
    """
    record = create_run_record(Path(config.method), config, reader, backend, 0, image_signatures)
    return record.model_copy(update={"seconds": {}, "classes": [], "trainval": False})


def save_run(run_directory: Path, weights: dict[str, Tensor], record: RunRecord) -> None:
    """Write `weights` and then `record`, so that a directory with a record is a complete run."""
    write_weights(run_directory / WEIGHTS_FILE, WEIGHTS_KIND, weights, record.settings.model_dump())
    record.write_file(run_directory / RECORD_FILE)


def _get_shapes(state: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {key: tensor.shape for key, tensor in state.items()}
