"""Scoring a directory of saliency maps against a directory of ground-truth masks."""

import operator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from salprep.io.batches import read_batches
from salprep.io.image_validation import filter_readable_groups, validate_images
from salprep.io.listing import pair_with_masks
from salprep.io.masks import check_mask_polarity, create_map_reader, read_mask, scale_to_full_range
from salprep.io.transforms import resize_image
from salprep.reports.metrics import (
    compute_f_measure,
    compute_precision_recall,
    compute_s_measure,
    normalize_min_max,
)
from salprep.runtime.progress import track_progress


def score_directories(
    map_directory: Path, mask_directory: Path, skip_bad_images: bool = False
) -> dict[str, Any]:
    """Score each saliency map against the ground-truth mask of the same name.

    Args:
        map_directory: The saliency maps.
        mask_directory: The ground-truth masks.
        skip_bad_images: Whether to omit a pair with an unreadable file instead of failing.

    Returns:
        A dict with these keys:

        - `images`: The number of scored pairs.
        - `resized_maps`: The number of maps that were resized to the size of their masks.
        - `max_f`, `mean_f`: The maximum and the mean, over all thresholds, of the F-measure of the
          images' mean precision and mean recall.
        - `max_f_per_image`, `mean_f_per_image`: The maximum and the mean, over all thresholds, of
          the mean of the images' F-measures, as in PySODMetrics.
        - `s_measure`, `mae`: The mean S-measure and the mean absolute error.
        - `skipped`: The errors of the unreadable files. Present only if `skip_bad_images` is true.

    Raises:
        InputError: A file is unpaired or unreadable, or the masks are ambiguous or inverted.
    """
    path_pairs = pair_with_masks(map_directory, mask_directory)
    with validate_images(list(chain.from_iterable(path_pairs)), skip_bad_images) as errors:
        scores = _score_pairs(filter_readable_groups(errors, path_pairs))
    if skip_bad_images:
        scores["skipped"] = list(errors.values())
    return scores


def _score_pairs(path_pairs: list[tuple[Path, Path]]) -> dict[str, Any]:
    """Return the scores that `score_directories` describes, for (map path, mask path) pairs.

    Raises:
        InputError: A file is unreadable, or the masks are ambiguous or inverted.
    """
    check_mask_polarity([mask_path for _, mask_path in path_pairs])
    read_map = create_map_reader([map_path for map_path, _ in path_pairs])
    read_calls = chain.from_iterable(
        (partial(read_map, map_path), partial(read_mask, mask_path))
        for map_path, mask_path in path_pairs
    )
    # Each file is a separate item, so that one error can list the unreadable maps and masks. Each
    # batch of two arrays is then one (saliency map, mask) pair.
    array_pairs = read_batches(read_calls, operator.call, batch_size=2)
    resized_count = 0
    precision_recall_curves = []
    s_measures = []
    absolute_errors = []
    for saliency_map, mask in track_progress("score", len(path_pairs), array_pairs):
        resized_count += saliency_map.shape != mask.shape
        resized_map = resize_image(scale_to_full_range(saliency_map), *mask.shape)
        saliency = normalize_min_max(resized_map)
        ground_truth = mask > 128
        precision_recall_curves.append(compute_precision_recall(saliency, ground_truth))
        s_measures.append(compute_s_measure(saliency, ground_truth))
        absolute_errors.append(np.abs(saliency - ground_truth).mean())

    # Both arrays have the shape (images, thresholds).
    precisions, recalls = np.stack(precision_recall_curves, axis=1)
    f_of_means = compute_f_measure(precisions.mean(axis=0), recalls.mean(axis=0))
    mean_of_image_f = compute_f_measure(precisions, recalls).mean(axis=0)
    return {
        "images": len(path_pairs),
        "resized_maps": resized_count,
        "max_f": float(f_of_means.max()),
        "mean_f": float(f_of_means.mean()),
        "max_f_per_image": float(mean_of_image_f.max()),
        "mean_f_per_image": float(mean_of_image_f.mean()),
        "s_measure": float(np.mean(s_measures)),
        "mae": float(np.mean(absolute_errors)),
    }
