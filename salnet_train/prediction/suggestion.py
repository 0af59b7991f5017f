"""`salnet suggest`: selecting and copying the photos to label first."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.cluster import KMeans

from salnet_train.prediction.embed import compute_embeddings
from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.prediction.examples import list_photos
from salnet_train.prediction.novelty import COPY_SIMILARITY
from salnet_train.prediction.unrelated_images import (
    create_unrelated_images,
    estimate_unrelated_cosine,
)
from salprep.errors import InputError
from salprep.io.atomic import check_writable, write_atomically
from salprep.io.hashing import hash_file
from salprep.io.image_validation import filter_readable_paths, validate_images
from salprep.io.output_record import RECORD_NAME, OutputRecord
from salprep.io.overwrite import protect_outputs, remove_output

_COMMAND = "salnet suggest"
_CHUNK_SIZE = 256  # The number of photos that are compared with all other photos at once.
_KMEANS_RUN_COUNT = 3
_MAX_STEM_LENGTH = 50  # A character takes up to 4 bytes, and a file name up to 255.


def write_suggestions(
    photo_directory: Path,
    output_directory: Path,
    count: int,
    skip_bad_images: bool = False,
    overwrite: bool = False,
    **source_options: Any,
) -> None:
    """Select the photos to label first, and copy them to `output_directory`.

    Args:
        photo_directory: The photos to select from.
        output_directory: The directory of the copies. Unedited copies from an earlier selection
            are deleted, unless they were moved or renamed.
        count: The maximum number of photos to select.
        skip_bad_images: Skip and list unreadable photos, instead of stopping.
        overwrite: Also replace files that this command did not write, or that were edited.
        **source_options: The arguments of `EmbeddingSource`.

    Raises:
        InputError: If an input is invalid, or the overwrite rule protects an existing file.
    """
    if output_directory.resolve().is_relative_to(photo_directory.resolve()):
        raise InputError(
            f"--out {output_directory} is inside {photo_directory}, so the copies would be mixed "
            "with the originals. Choose a separate directory."
        )
    all_paths = list_photos(photo_directory)
    check_writable(output_directory / RECORD_NAME)
    with validate_images(all_paths, skip_bad_images) as errors:
        paths = filter_readable_paths(all_paths, errors)
        selected_paths = select_photos(EmbeddingSource(**source_options), paths, count)
    _replace_copies(selected_paths, output_directory, all_paths, overwrite)

    print(f"Copied {len(selected_paths):,} of {len(paths):,} photos to {output_directory}.")
    if len(selected_paths) < min(count, len(paths)):
        print("Each of the other photos is nearly identical to a selected photo.")
    print(
        "Move each copy into a subdirectory named after its class, or named `unknown` if it has no "
        "class. Then run `salnet fit`."
    )


def select_photos(source: EmbeddingSource, paths: Sequence[Path], count: int) -> list[Path]:
    """Cluster the photos at `paths` into `count` clusters, and return the most typical of each.

    Nearly identical photos count as one photo, so the result may have fewer than `count` paths.
    """
    embeddings = compute_embeddings(source, paths)
    with create_unrelated_images() as unrelated_paths:
        unrelated_embeddings = compute_embeddings(source, unrelated_paths, "calibration")
    # COPY_SIMILARITY is on a scale from 0 for unrelated images to 1 for identical images.
    unrelated_cosine = estimate_unrelated_cosine(
        torch.from_numpy(embeddings), torch.from_numpy(unrelated_embeddings)
    )
    max_cosine = unrelated_cosine + COPY_SIMILARITY * (1 - unrelated_cosine)
    indices = find_distinct_indices(embeddings, max_cosine)
    if len(indices) > count:
        indices = indices[_find_typical_indices(embeddings[indices], count)]
    return [paths[index] for index in sorted(indices)]


def find_distinct_indices(embeddings: np.ndarray, max_cosine: float) -> np.ndarray:
    """Return the indices of a subset of `embeddings` in which no cosine exceeds `max_cosine`.

    An embedding is omitted only if it is too similar to an earlier embedding of the subset.
    """
    is_kept = np.ones(len(embeddings), bool)
    for start in range(0, len(embeddings), _CHUNK_SIZE):
        chunk_cosines = embeddings[start : start + _CHUNK_SIZE] @ embeddings.T
        for index, cosines in enumerate(chunk_cosines, start):
            if is_kept[index]:
                is_kept[index + 1 :] &= cosines[index + 1 :] <= max_cosine
    return np.flatnonzero(is_kept)


def _find_typical_indices(embeddings: np.ndarray, cluster_count: int) -> list[int]:
    """Cluster `embeddings` by k-means, and return the index of each cluster's central member."""
    kmeans = KMeans(cluster_count, n_init=_KMEANS_RUN_COUNT, random_state=0).fit(embeddings)
    indices = []
    for cluster_index in np.unique(kmeans.labels_):
        member_indices = np.flatnonzero(kmeans.labels_ == cluster_index)
        cosines = embeddings[member_indices] @ kmeans.cluster_centers_[cluster_index]
        indices.append(member_indices[cosines.argmax()])
    return indices


def _replace_copies(
    selected_paths: Sequence[Path],
    output_directory: Path,
    input_paths: Sequence[Path],
    overwrite: bool,
) -> None:
    """Copy `selected_paths` to `output_directory`, and delete the copies of an earlier selection.

    A copy's name starts with a number, because photos in different directories can share a name.
    `input_paths` and `overwrite` are the arguments of `protect_outputs`.
    """
    source_by_copy = {
        output_directory / f"{number:03}-{path.stem[:_MAX_STEM_LENGTH]}{path.suffix}": path
        for number, path in enumerate(selected_paths, 1)
    }
    outdated_copies = sorted(_find_unedited_copies(output_directory) - source_by_copy.keys())
    with protect_outputs(_COMMAND, [*source_by_copy, *outdated_copies], input_paths, overwrite):
        for copy_path, source_path in source_by_copy.items():
            with write_atomically(copy_path, fsync=False) as temporary_path:
                shutil.copyfile(source_path, temporary_path)
        for path in outdated_copies:
            remove_output(path)


def _find_unedited_copies(directory: Path) -> set[Path]:
    """Return the files in `directory` that `salnet suggest` wrote, and that are unchanged."""
    record = OutputRecord(directory)
    return {
        path
        for path in directory.iterdir()
        for entry in record.get_entries(path)
        if entry.command == _COMMAND and path.is_file() and entry.content_hash == hash_file(path)
    }
