"""The evaluation of a run, on seeded episodes that all runs share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from salnet_train.backends.selection import select_backend
from salnet_train.config.changes import describe_method_changes, describe_recipe_changes
from salnet_train.config.columns import NO_DETECTOR, NOT_RECORDED
from salnet_train.config.limits import check_evaluation_size
from salnet_train.config.protocol import (
    PROTOCOLS,
    Protocol,
    Subset,
    get_evaluation_subset,
    get_training_part,
)
from salnet_train.config.recipe import EvaluationConfig
from salnet_train.config.run import EpisodicRunConfig
from salnet_train.data.episodes import EpisodeSampler
from salnet_train.data.exclusions import Exclusions, find_exclusions
from salnet_train.data.metadata import StoreMetadata
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.query_store import open_query_reader
from salnet_train.evaluation.scoring import compute_episode_accuracies
from salnet_train.evaluation.statistics import compute_mean_and_interval
from salnet_train.runs.persistence import (
    EpisodicRun,
    create_untrained_record,
    load_run_model,
    read_episodic_run,
    read_start_settings,
)
from salnet_train.runs.records import EvaluationRecord, ResultRow
from salnet_train.runs.training_images import (
    can_identify_training_images,
    collect_signatures_to_exclude,
)
from salprep.io.atomic import check_writable
from salprep.io.hashing import hash_json
from salprep.io.suffixes import check_suffix
from salprep.learning.random_state import seed_global_generators
from salprep.runtime.device import select_device


def evaluate_run(
    run_source: Path | EpisodicRunConfig,
    store_path: Path,
    output_path: Path,
    config: EvaluationConfig,
    seed: int = 0,
    dilated_paths: Sequence[Path] = (),
    way: int | None = None,
    shot: int | None = None,
    split: str = "test",
    part: str | None = None,
    protocol: Protocol = PROTOCOLS["inductive"],
    training_store_path: Path | None = None,
    query_store_path: Path | None = None,
) -> dict[str, Any]:
    """Evaluate a run, and write an `EvaluationRecord` with the accuracy of every episode.

    No episode contains an image that was used in training, or two copies of one image.

    Args:
        run_source: A run directory, the name of a bundled run, or the settings of a frozen encoder.
        store_path: The store to sample the episodes from.
        output_path: The JSON file to write.
        config: The number of episodes and of queries.
        seed: The seed of the episodes.
        dilated_paths: The dilated stores, if the run's method uses them.
        way: The number of classes in an episode. The default is the run's.
        shot: The number of support images of each class. The default is the run's.
        split: "val" or "test".
        part: The part of Open MIC. The default depends on the part that the run trained on.
        protocol: The departures from the inductive protocol.
        training_store_path: A store of the dataset that the run was trained on. If the run has
            no image signatures, this store identifies the training images to exclude.
        query_store_path: A store of composites, which replace the query images.

    Returns:
        The row of results, by column name.

    Raises:
        InputError: If `output_path` has the suffix of another format, the run cannot be loaded, the
            stores lack the required masks or classes, or a class has only training images.
    """
    check_suffix(output_path, ".json")
    if isinstance(run_source, Path):
        run = read_episodic_run(run_source)
    else:
        subset = Subset(split, part or "")
        run = _create_untrained_run(run_source, store_path, subset, way, shot)
    method = run.config.hallucination
    way, shot = way or run.config.way, shot or run.config.shot
    subset = get_evaluation_subset(split, run.config.part)
    if part is not None:
        subset = subset._replace(part=part)
    check_evaluation_size(method, way, shot, config)
    check_writable(output_path)

    device = select_device()
    with (
        StoreReader(store_path, subset, device, dilated_paths) as reader,
        open_query_reader(query_store_path, reader, method.segmented) as query_reader,
    ):
        reader.check_masks(method.segmented, method.dilated)
        model = load_run_model(run, select_backend(device)).to(device)
        training_signatures = collect_signatures_to_exclude(run.record, reader, training_store_path)
        exclusions = find_exclusions(reader, training_signatures)
        sampler = reader.create_sampler(
            way, shot, config.queries, seed, protocol.mixed_crops, exclusions.is_excluded
        )
        episodes = sampler.sample_episodes(config.episodes)
        seed_global_generators(seed)  # A user's hallucination function may use random numbers.
        accuracies = compute_episode_accuracies(
            model, reader, episodes, protocol.batch_statistics, query_reader
        )

    shared_classes = sorted(set(reader.classes) & set(run.record.classes))
    if shared_classes:
        names = ", ".join(shared_classes)
        print(
            f"These evaluated classes have the same names as training classes of the run: {names}",
            file=sys.stderr,
        )
    if method.segmented:
        _log_detector_change(run.record.store, reader.metadata)
    # The reported protocol can differ from the requested one, because it also covers training.
    actual_protocol = Protocol(
        trainval=run.record.trainval,
        batch_statistics=protocol.batch_statistics,
        mixed_crops=protocol.mixed_crops and bool(subset.part),
    )
    row = _create_result_row(run, reader, sampler, exclusions, seed, actual_protocol, accuracies)
    if not training_store_path and not can_identify_training_images(run.record, reader):
        row.leaked_images = NOT_RECORDED
        print(
            f"The column leaked_images is '{NOT_RECORDED}', because the run has no signatures of "
            f"its training images from the dataset {run.record.store.dataset}. To exclude copies "
            "of those images, pass a store of that dataset as --training-store.",
            file=sys.stderr,
        )
    episodes_hash = hash_json([reader.paths, [indices.tolist() for indices in episodes]])
    family_key = [run.record.family, reader.metadata.model_dump(), episodes_hash, actual_protocol]
    stores = [run.record.store, reader.metadata]
    if query_reader:
        stores.append(query_reader.metadata)
        row.query_backgrounds = "shifted"
        family_key.append(query_reader.metadata.fingerprint)
    object_detectors = {name for store in stores for name in store.list_object_detectors()}
    row.object_detector = " ".join(sorted(object_detectors))
    record = EvaluationRecord(
        row=row,
        store=reader.metadata,
        query_store=query_reader.metadata if query_reader else None,
        episodes_digest=episodes_hash,
        family=hash_json(family_key),
        left_out=sampler.excluded_classes,
        seen_in_training=shared_classes,
        accuracies=accuracies.round(6).tolist(),
    )
    record.write_file(output_path)
    return row.model_dump()


def _log_detector_change(training_store: StoreMetadata, evaluation_store: StoreMetadata) -> None:
    """Log that the two stores have one detector with other weights, which no column shows."""
    training_weights, evaluation_weights = (
        store.model_dump().get("weights") for store in (training_store, evaluation_store)
    )
    if (
        training_store.detector == evaluation_store.detector
        and training_weights != evaluation_weights
    ):
        print(
            f"The run was trained on maps from {training_store.detector} with "
            f"weights={training_weights}, and is evaluated on maps with "
            f"weights={evaluation_weights}.",
            file=sys.stderr,
        )


def _create_untrained_run(
    config: EpisodicRunConfig, store_path: Path, subset: Subset, way: int | None, shot: int | None
) -> EpisodicRun:
    """Return a run of the frozen encoder of `config` that exists only in memory.

    The run is the one that `salnet train` would create on `store_path` for an evaluation on
    `subset` with `way` and `shot`. A table can then compare it with trained runs of that task.
    """
    task = {
        "part": get_training_part(subset),
        "way": way or config.way,
        "shot": shot or config.shot,
    }
    config = config.model_copy(update=task)
    device = select_device()
    with StoreReader(store_path, subset, device, preload=False) as reader:
        record = create_untrained_record(config, reader, select_backend(device))
    return EpisodicRun(Path(config.method), config, record)


def _create_result_row(
    run: EpisodicRun,
    reader: StoreReader,
    sampler: EpisodeSampler,
    exclusions: Exclusions,
    seed: int,
    protocol: Protocol,
    accuracies: np.ndarray,
) -> ResultRow:
    """Return the result table's row for `run`, given its per-episode `accuracies` in percent."""
    config, record, method = run.config, run.record, run.config.hallucination
    evaluation_store, training_store = reader.metadata, record.store
    accuracy, half_width = compute_mean_and_interval(accuracies)
    recipe_changes = NOT_RECORDED
    start_settings = read_start_settings(run.directory, record)
    if start_settings is not None:
        evaluation_config = EvaluationConfig(episodes=len(accuracies), queries=sampler.query_count)
        recipe_changes = describe_recipe_changes(config, start_settings, evaluation_config)
    return ResultRow(
        dataset=evaluation_store.dataset,
        detector=evaluation_store.detector if method.segmented else NO_DETECTOR,
        method=config.method,
        way=sampler.way,
        shot=sampler.shot,
        recipe=config.applied_recipe,
        seed=config.seed,
        protocol=protocol.name,
        accuracy=accuracy,
        ci95=half_width,
        episodes=len(accuracies),
        train_seconds=round(sum(record.seconds.values())) if record.seconds else "",
        val_accuracy=record.val_accuracy,
        size=evaluation_store.size,
        source_size=evaluation_store.source_size,
        form=evaluation_store.form,
        skipped_images=evaluation_store.skipped_images,
        radii=" ".join(map(str, evaluation_store.radii)),
        split=reader.subset.role,
        part=reader.subset.part,
        queries=sampler.query_count,
        test_seed=seed,
        train_dataset=training_store.dataset,
        train_part=config.part,
        train_detector=training_store.detector if method.segmented else NO_DETECTOR,
        train_size=training_store.size,
        train_radii=" ".join(map(str, training_store.radii)),
        train_way=config.way,
        train_shot=config.shot,
        backbone=method.backbone,
        framing=evaluation_store.framing,
        train_framing=training_store.framing,
        encoder=method.encoder,
        alpha=method.alpha,
        beta=method.beta,
        tau=method.tau,
        pretraining=record.pretraining,
        pretraining_seed=record.pretraining_seed,
        teacher=record.teacher,
        run=run.directory.resolve().name,
        recipe_changes=recipe_changes,
        method_changes=describe_method_changes(config),
        leaked_images=int(exclusions.is_leaked.sum()),
        duplicate_images=int(exclusions.is_duplicate.sum()),
    )
