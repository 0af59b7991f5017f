"""Episodic training, from a store to a run directory."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from salnet_train.backends.base import Backend
from salnet_train.backends.selection import select_backend
from salnet_train.config.limits import check_training_size
from salnet_train.config.protocol import Subset
from salnet_train.config.run import EpisodicRunConfig
from salnet_train.data.reader import StoreReader
from salnet_train.models.femn import Femn
from salnet_train.models.salnet import SalNet
from salnet_train.runs.files import DIVERGED_RUN_DIRECTORY, WEIGHTS_FILE
from salnet_train.runs.persistence import (
    collect_weights,
    create_run_record,
    create_untrained_record,
    list_lineage_settings,
    load_run_weights,
    save_run,
)
from salnet_train.runs.records import ImageSignatures
from salnet_train.runs.training_images import compute_training_signatures
from salnet_train.training.checks import check_store_settings
from salnet_train.training.curves import CurveWriter
from salnet_train.training.episode_step import EpisodeStep
from salnet_train.training.parents import ParentRun, load_teacher, read_parent_run
from salnet_train.training.validation import Validator
from salprep.errors import DivergenceError, InputError
from salprep.learning.checkpoint import Checkpoint, TensorDict
from salprep.learning.loop import MetricsRecord, TrainingLoop
from salprep.learning.random_state import seed_global_generators
from salprep.runtime.device import select_device
from salprep.runtime.stage_versions import STAGE_VERSIONS


def train_on_episodes(
    store_path: Path,
    run_directory: Path,
    config: EpisodicRunConfig,
    dilated_paths: Sequence[Path] = (),
    start_path: Path | None = None,
    teacher_path: Path | None = None,
    keep_checkpoint: bool = False,
) -> None:
    """Train on episodes of the training classes, and save the best weights by validation accuracy.

    Args:
        store_path: The store to train and validate on.
        run_directory: The directory to write. A matching checkpoint in it is resumed.
        config: The run's settings.
        dilated_paths: The dilated stores, if the method uses them.
        start_path: A run whose weights initialise the model.
        teacher_path: A run whose FEMN is the teacher in TriR.
        keep_checkpoint: Keep the last checkpoint, so that a repeated job skips training.

    Raises:
        InputError: If the stores or the parent runs do not suit `config`, or the loss diverges.
    """
    check_training_size(config)
    start_time = time.perf_counter()
    method = config.hallucination
    device = select_device()
    backend = select_backend(device)
    parent_paths = {"start": start_path, "teacher": teacher_path}
    parents = {role: read_parent_run(path) for role, path in parent_paths.items() if path}
    with ExitStack() as stack:
        reader = stack.enter_context(StoreReader(store_path, config.subset, device, dilated_paths))
        reader.check_masks(method.segmented, method.dilated)
        check_store_settings(config, reader.metadata)
        teacher = load_teacher(parents.get("teacher"), method, backend)
        parent_records = [parent.record for parent in parents.values()]
        image_signatures = compute_training_signatures(config, reader, parent_records)
        if "episodic" not in method.training_stages:
            if start_path:
                raise InputError(f"network={method.network} is not trainable. Omit --start.")
            # Recording the signatures makes an evaluation on another dataset exclude the same
            # images as for this store's trained runs, so all these runs get the same episodes.
            record = create_untrained_record(config, reader, backend, image_signatures)
            save_run(run_directory, {}, record)
            return

        validator = None
        if not config.trainval:
            subset = Subset("val", config.part)
            validation_reader = StoreReader(store_path, subset, device, dilated_paths)
            validator = Validator(
                stack.enter_context(validation_reader), config, image_signatures.train
            )
        trainer = EpisodicTrainer(
            run_directory, config, reader, backend, parents, teacher, validator, image_signatures
        )
        trainer.run_training(start_time, keep_checkpoint)


class EpisodicTrainer:
    """The state of one episodic training run, which `train_on_episodes` sets up."""

    def __init__(
        self,
        run_directory: Path,
        config: EpisodicRunConfig,
        reader: StoreReader,
        backend: Backend,
        parents: dict[str, ParentRun],
        teacher: Femn | None,
        validator: Validator | None,
        image_signatures: ImageSignatures,
    ) -> None:
        self.run_directory = run_directory
        self.config = config
        self.reader = reader
        self.parents = parents
        self.validator = validator
        self.image_signatures = image_signatures
        self.best_weights = TensorDict()

        seed_global_generators(config.seed)
        self.model = SalNet(config.hallucination, backend, config.episodic.model_options)
        if "start" in parents:
            load_run_weights(self.model.get_stored_modules(), parents["start"].directory)
        else:
            self.model.femn.mean, self.model.femn.std = reader.compute_pixel_statistics()
        self.model.to(reader.device)
        self.step = EpisodeStep(self.model, reader, config, teacher and teacher.to(reader.device))

    def run_training(self, start_time: float, keep_checkpoint: bool) -> None:
        """Run the remaining steps and save the run.

        Args:
            start_time: The `time.perf_counter()` value from which the training time is measured.
            keep_checkpoint: Whether to keep the last checkpoint.
        """
        config = self.config
        checkpoint = Checkpoint(self.run_directory / WEIGHTS_FILE, self._compute_cache_key())
        loop = TrainingLoop(
            checkpoint,
            {"optimizer": self.step.optimizer, "model": self.model, "best": self.best_weights},
            f"Lower episodic.rate (now {config.episodic.rate}).",
            start_time,
        )
        with CurveWriter(self.run_directory, loop.history) as curve_writer:

            def handle_record(history: list[MetricsRecord]) -> None:
                self._update_best_weights(history)
                curve_writer.write_history(history)

            try:
                loop.run_steps(
                    self.step,
                    config.episodic.steps,
                    config.validation.every,
                    on_record=handle_record,
                )
            except DivergenceError as error:
                if not self.best_weights:
                    raise
                directory = self.run_directory / DIVERGED_RUN_DIRECTORY
                self._save_best_weights(directory, loop)
                raise DivergenceError(
                    f"{error} The best weights so far are in {directory}."
                ) from None
        self._save_best_weights(self.run_directory, loop)
        checkpoint.remove_files(keep_checkpoint)

    def _compute_cache_key(self) -> list[object]:
        """Return everything that determines the trained weights."""
        return [
            STAGE_VERSIONS["train"],
            self.config.model_dump(),
            self.reader.compute_content_hash(),
            self.validator and self.validator.reader.compute_content_hash(),
            {role: parent.hash_weights() for role, parent in self.parents.items()},
        ]

    def _update_best_weights(self, history: list[MetricsRecord]) -> None:
        """Add any validation accuracy to `history[-1]`, and keep the weights if they are best."""
        if self.validator:
            history[-1]["val_accuracy"] = self.validator.compute_accuracy(self.model)
        if select_best_record(history) is history[-1]:
            self.best_weights.update(collect_weights(self.model.get_stored_modules()))

    def _save_best_weights(self, directory: Path, loop: TrainingLoop) -> None:
        """Write the best weights so far and their run record to `directory`."""
        best_record = select_best_record(loop.history)
        excluded_classes = {"train": self.step.sampler.excluded_classes}
        if self.validator:
            excluded_classes["val"] = self.validator.sampler.excluded_classes
        start_run = self.parents.get("start")
        fields = {
            "pretraining": start_run.record.pretraining if start_run else 0,
            "pretraining_seed": start_run.record.pretraining_seed if start_run else "",
            "start": start_run.directory.resolve().name if start_run else "",
            "start_settings": list_lineage_settings(*start_run) if start_run else [],
            "teacher": self.model.method.teacher if "teacher" in self.parents else "",
            "best_step": best_record["step"],
            "val_accuracy": best_record.get("val_accuracy", ""),
            "left_out": excluded_classes,
        }
        parent_records = {role: parent.record for role, parent in self.parents.items()}
        record = create_run_record(
            directory,
            self.config,
            self.reader,
            self.model.backend,
            loop.elapsed_seconds,
            self.image_signatures,
            parent_records,
        )
        save_run(directory, self.best_weights, record.model_copy(update=fields))


def select_best_record(history: Sequence[MetricsRecord]) -> MetricsRecord:
    """Return the latest record with the highest validation accuracy, or else the last record."""
    return max(reversed(history), key=lambda record: record.get("val_accuracy", 0))
