"""The images that evaluation and validation exclude, because they are copies of other images."""

import sys
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from salnet_train.data.copies import find_first_copies
from salnet_train.data.image_signatures import compute_store_signatures
from salnet_train.data.reader import StoreReader
from salprep.errors import InputError

MAX_LISTED_NAMES = 10


class Exclusions(NamedTuple):
    """Two boolean arrays, with one element for each image of a subset. The two never overlap."""

    is_leaked: np.ndarray  # The image, or a copy of it, was also used in training.
    is_duplicate: np.ndarray  # The image is a copy of an earlier image of the subset.

    @property
    def is_excluded(self) -> np.ndarray:
        return self.is_leaked | self.is_duplicate


def find_exclusions(reader: StoreReader, training_signatures: np.ndarray) -> Exclusions:
    """Find and log the images of `reader` that no evaluation or validation episode may contain.

    Args:
        reader: The reader of the subset that episodes will be sampled from.
        training_signatures: The signatures of the images that were used in training.

    Raises:
        InputError: If every image of a class is excluded.
    """
    is_subset_row = reader.select_split_rows(reader.subset.splits)
    subset_signatures = compute_store_signatures(reader.store, is_subset_row)
    signatures = np.concatenate([training_signatures, subset_signatures])
    training_count = len(training_signatures)
    first_indices = find_first_copies(signatures, start_index=training_count)
    # If one crop of a photo was used in training, the photo's other crops are leaked too.
    leaked_photo_ids = reader.photo_ids[first_indices < training_count]
    is_leaked = np.isin(reader.photo_ids, leaked_photo_ids)
    # Two copies of an image could be a support image and a query of one episode.
    has_earlier_copy = first_indices < np.arange(training_count, len(signatures))
    is_duplicate = has_earlier_copy & ~is_leaked

    exclusions = Exclusions(is_leaked, is_duplicate)
    for is_excluded, reason in (
        (is_leaked, "were also used in training"),
        (is_duplicate, "are copies of other images of that split"),
    ):
        if is_excluded.any():
            print(
                f"These images of the {reader.subset.name} split are excluded, because they "
                f"{reason}: {_format_names(list(compress(reader.paths, is_excluded)))}",
                file=sys.stderr,
            )
    _check_no_class_is_empty(reader, exclusions)
    return exclusions


def _check_no_class_is_empty(reader: StoreReader, exclusions: Exclusions) -> None:
    """Raise InputError if `exclusions` leave a class of `reader` without any image."""
    is_in_empty_class = ~np.isin(reader.labels, reader.labels[~exclusions.is_excluded])
    if not is_in_empty_class.any():
        return
    class_names = [reader.classes[label] for label in np.unique(reader.labels[is_in_empty_class])]
    if exclusions.is_leaked[is_in_empty_class].any():
        reason = "was also used in training, so an accuracy on these classes would be meaningless"
        advice = "Remove these classes from the dataset, or replace them with new classes."
        if reader.subset.role == "val":
            advice += (
                " If the protocol trained on the validation classes, evaluate with --split test, "
                "and pass --protocol trainval to each training run that builds on those weights."
            )
    else:
        reason = "is a copy of an image of another class of that split"
        advice = "Remove these classes from the dataset."
    raise InputError(
        f"In the {reader.subset.name} split of {reader.store_path}, every image of the following "
        f"classes {reason}: {_format_names(class_names)}. {advice}"
    )


def _format_names(names: Sequence[str]) -> str:
    """Join the first MAX_LISTED_NAMES of `names` with commas, and count the remaining names."""
    text = ", ".join(names[:MAX_LISTED_NAMES])
    if len(names) > MAX_LISTED_NAMES:
        text += f" and {len(names) - MAX_LISTED_NAMES:,} more"
    return text
