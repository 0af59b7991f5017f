"""Pre-training, from a store to a run directory."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from salnet_train.backends.selection import select_backend
from salnet_train.config.run import PretrainingRunConfig
from salnet_train.data.reader import StoreReader
from salnet_train.models.femn import Femn
from salnet_train.runs.files import WEIGHTS_FILE
from salnet_train.runs.persistence import collect_weights, create_run_record, save_run
from salnet_train.runs.training_images import compute_training_signatures
from salnet_train.training.checks import check_store_settings
from salnet_train.training.curves import CurveWriter
from salnet_train.training.pretraining_step import PretrainingStep
from salprep.learning.checkpoint import Checkpoint
from salprep.learning.loop import TrainingLoop
from salprep.learning.random_state import seed_global_generators
from salprep.runtime.device import select_device
from salprep.runtime.stage_versions import STAGE_VERSIONS

CURVE_POINT_COUNT = 20


def pretrain_femn(
    store_path: Path,
    run_directory: Path,
    config: PretrainingRunConfig,
    dilated_paths: Sequence[Path] = (),
    keep_checkpoint: bool = False,
) -> None:
    """Train FEMN as a classifier of the training classes, and save the last step's weights.

    Args:
        store_path: The store to train on.
        run_directory: The directory to write. A matching checkpoint in it is resumed.
        config: The run's settings.
        dilated_paths: The dilated stores, if the run's hallucination uses them.
        keep_checkpoint: Keep the last checkpoint, so that a repeated job skips training.

    Raises:
        InputError: If the store does not suit `config`, or the loss diverges.
    """
    start_time = time.perf_counter()
    device = select_device()
    backend = select_backend(device)
    step_count = config.pretraining.steps
    seed_global_generators(config.seed)
    with StoreReader(store_path, config.subset, device, dilated_paths) as reader:
        reader.check_masks(config.architecture.segmented, config.uses_dilation)
        check_store_settings(config, reader.metadata)
        image_signatures = compute_training_signatures(config, reader)
        cache_key = [STAGE_VERSIONS["pretrain"], config.model_dump(), reader.compute_content_hash()]
        checkpoint = Checkpoint(run_directory / WEIGHTS_FILE, cache_key)
        femn = Femn(config.architecture, backend)
        femn.mean, femn.std = reader.compute_pixel_statistics()
        step = PretrainingStep(femn.to(device), reader, config)
        loop = TrainingLoop(
            checkpoint,
            {"optimizer": step.optimizer, "femn": femn, "criterion": step.criterion},
            f"Lower pretraining.rate (now {config.pretraining.rate}).",
            start_time,
        )
        with CurveWriter(run_directory, loop.history) as curve_writer:
            loop.run_steps(
                step,
                step_count,
                math.ceil(step_count / CURVE_POINT_COUNT),
                on_record=curve_writer.write_history,
                step_costs=step.compute_step_costs(),
            )

    record = create_run_record(
        run_directory, config, reader, backend, loop.elapsed_seconds, image_signatures
    )
    record = record.model_copy(update={"pretraining": step_count, "pretraining_seed": config.seed})
    save_run(run_directory, collect_weights({"femn": femn}), record)
    checkpoint.remove_files(keep_checkpoint)
