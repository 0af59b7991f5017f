"""The images that a run and its ancestors used in training, identified by their signatures."""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from salnet_train.config.protocol import Subset
from salnet_train.config.run import EpisodicRunConfig, RunConfig
from salnet_train.data.image_signatures import compute_store_signatures
from salnet_train.data.reader import StoreReader
from salnet_train.runs.records import ImageSignatures, RunRecord
from salprep.errors import InputError


def compute_training_signatures(
    config: RunConfig, reader: StoreReader, parents: Iterable[RunRecord] = ()
) -> ImageSignatures:
    """Return the signatures that a new run records.

    Args:
        config: The run's settings.
        reader: The reader of the run's training subset.
        parents: The records of the run's start and teacher, whose images are included.
    """
    is_training_row = reader.select_split_rows(config.subset.splits)
    has_validation = isinstance(config, EpisodicRunConfig) and not config.trainval
    validation_splits = Subset("val", config.part).splits if has_validation else []
    is_validation_row = reader.select_split_rows(validation_splits)
    training_sets = []
    validation_sets = [compute_store_signatures(reader.store, is_validation_row)]
    for parent in parents:
        is_training_row |= _infer_training_rows(parent, reader)
        if parent.image_signatures:
            training_sets.append(parent.image_signatures.train)
            validation_sets.append(parent.image_signatures.val)
        elif not can_identify_training_images(parent, reader):
            print(
                f"The start or teacher run has no signatures of its training images from the "
                f"dataset {parent.store.dataset}. To exclude copies of those images, pass a store "
                "of that dataset to `salnet evaluate` as --training-store.",
                file=sys.stderr,
            )
    training_sets.append(compute_store_signatures(reader.store, is_training_row))
    return ImageSignatures(train=np.concatenate(training_sets), val=np.concatenate(validation_sets))


def can_identify_training_images(record: RunRecord, reader: StoreReader) -> bool:
    """Return whether `record` suffices to find copies of its training images in `reader.store`.

    If `record` has no signatures, its images can be found only in a store of its training dataset.
    """
    is_own_dataset = record.store.dataset == reader.metadata.dataset
    return bool(record.image_signatures) or is_own_dataset or not record.classes


def collect_signatures_to_exclude(
    record: RunRecord, reader: StoreReader, training_store_path: Path | None = None
) -> np.ndarray:
    """Return the signatures of the images that an evaluation of `record` on `reader` must exclude.

    These are the training images of the run, and also the training images of the evaluated store,
    whether or not the run used them. All runs therefore get the same episodes on their dataset.
    For the test split, the validation images count as training images, because they either
    selected the weights or were trained on.

    Args:
        record: The record of the evaluated run.
        reader: The reader of the evaluated subset.
        training_store_path: A store of the dataset that the run was trained on. It supplies the
            signatures if `record` has none.

    Raises:
        InputError: If the training store is unreadable, or has none of the run's classes.
    """
    includes_validation = reader.subset.role == "test"
    training_subset = Subset("train", record.settings.part, includes_validation)
    signature_sets = []
    if training_store_path:
        signature_sets.append(_read_training_store(record, training_store_path, training_subset))
    if record.image_signatures:
        signature_sets.append(record.image_signatures.train)
        if includes_validation:
            signature_sets.append(record.image_signatures.val)
        if record.store.fingerprint == reader.metadata.fingerprint:
            # The record already has the signatures of this store, so they are not computed again.
            return np.concatenate(signature_sets)

    if not reader.subset.part:
        training_subset = training_subset._replace(part="")
    is_training_row = reader.select_split_rows(training_subset.splits)
    is_training_row |= _infer_training_rows(record, reader)
    signature_sets.append(compute_store_signatures(reader.store, is_training_row))
    return np.concatenate(signature_sets)


def _read_training_store(record: RunRecord, store_path: Path, subset: Subset) -> np.ndarray:
    """Return the signatures of `subset` and of `record.classes` in the store at `store_path`."""
    with StoreReader(store_path, subset, torch.device("cpu"), preload=False) as reader:
        is_trained_class_row = reader.select_class_rows(record.classes)
        if record.classes and not is_trained_class_row.any():
            raise InputError(
                f"Expected --training-store to be a store of the dataset {record.store.dataset}, "
                f"but {store_path} has none of the run's training classes, such as "
                f"{record.classes[0]}."
            )
        is_training_row = is_trained_class_row | reader.select_split_rows(subset.splits)
        return compute_store_signatures(reader.store, is_training_row)


def _infer_training_rows(record: RunRecord, reader: StoreReader) -> np.ndarray:
    """Return a boolean array that selects the rows of `reader.store` that `record` trained on.

    The rows are selected by class name, and only in a store of the run's own dataset. No row is
    selected if the run has signatures of the store's image size, because those match exactly.
    """
    has_exact_signatures = record.image_signatures and record.store.size == reader.metadata.size
    if has_exact_signatures or record.store.dataset != reader.metadata.dataset:
        return reader.select_class_rows([])
    return reader.select_class_rows(record.classes)
