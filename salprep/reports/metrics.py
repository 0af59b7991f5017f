"""Metrics of salient object detection.

In this module, `saliency` is a float array of shape (height, width) with values from 0 to 1, and
`ground_truth` is a boolean array of the same shape that is true on the object.
"""

import numpy as np

_THRESHOLD_COUNT = 256
_BETA_SQUARED = 0.3  # The conventional F-measure weight, which favours precision over recall.


def normalize_min_max(saliency_map: np.ndarray) -> np.ndarray:
    """Scale the uint8 `saliency_map` to span 0 to 1, as saliency benchmarks do before scoring.

    A constant map is only divided by 255.
    """
    saliency = saliency_map / 255
    value_range = np.ptp(saliency)
    if value_range == 0:
        return saliency
    return (saliency - saliency.min()) / value_range


def _count_at_or_above_thresholds(levels: np.ndarray) -> np.ndarray:
    """Count the values of the uint8 vector `levels` at or above each threshold, from 255 to 0."""
    return np.bincount(levels, minlength=_THRESHOLD_COUNT)[::-1].cumsum()


def compute_precision_recall(saliency: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    """Compute the precision and recall of `saliency` against `ground_truth` at 256 thresholds.

    A pixel at or above the threshold is predicted to be salient. A ratio of 0 / 0 is taken as 0.

    Returns:
        An array of shape (2, 256): precision and recall, from the highest threshold to the lowest.
    """
    levels = (saliency * (_THRESHOLD_COUNT - 1)).astype(np.uint8)
    predicted_positives = _count_at_or_above_thresholds(levels.ravel())
    true_positives = _count_at_or_above_thresholds(levels[ground_truth])
    object_pixel_count = true_positives[-1]  # The last threshold is 0, which every pixel reaches.
    precision = true_positives / np.maximum(predicted_positives, 1)
    recall = true_positives / max(object_pixel_count, 1)
    return np.stack([precision, recall])


def compute_f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    """Return the element-wise F-measure of `precision` and `recall`, with β² = 0.3."""
    denominator = np.maximum(_BETA_SQUARED * precision + recall, 1e-12)
    return (1 + _BETA_SQUARED) * precision * recall / denominator


def _compute_object_score(values: np.ndarray) -> float:
    """Return the S-measure's object score, which is highest (1) if all `values` are 1.

    The score decreases with a lower mean or a higher standard deviation of `values`.

    Args:
        values: The predicted probability, from 0 to 1, of the true class of each pixel in a region.
    """
    mean = values.mean()
    standard_deviation = values.std(ddof=1) if values.size > 1 else 0
    return 2 * mean / (mean**2 + 1 + standard_deviation)


def _compute_ssim(saliency: np.ndarray, ground_truth: np.ndarray) -> float:
    """Return the structural similarity (SSIM) of `saliency` and `ground_truth` as one window.

    The S-measure omits SSIM's stabilizing constants, and defines the result of 0 / 0 as 1.
    """
    saliency_mean = saliency.mean()
    truth_mean = ground_truth.mean()
    centered_saliency = saliency - saliency_mean
    centered_truth = ground_truth - truth_mean
    sum_of_squares = np.square(centered_saliency).sum() + np.square(centered_truth).sum()
    denominator = (saliency_mean**2 + truth_mean**2) * sum_of_squares
    if denominator <= 1e-20:
        return 1
    return 4 * saliency_mean * truth_mean * (centered_saliency * centered_truth).sum() / denominator


def _compute_region_score(saliency: np.ndarray, ground_truth: np.ndarray) -> float:
    """Return the area-weighted mean SSIM of the four quadrants around the object's centroid."""
    centroid = np.argwhere(ground_truth).mean(axis=0).round().astype(int)
    split_row, split_column = centroid + 1  # The centroid belongs to the top-left quadrant.
    quadrants = [
        (row_slice, column_slice)
        for row_slice in (slice(split_row), slice(split_row, None))
        for column_slice in (slice(split_column), slice(split_column, None))
    ]
    weighted_scores = [
        saliency[quadrant].size * _compute_ssim(saliency[quadrant], ground_truth[quadrant])
        for quadrant in quadrants
        if saliency[quadrant].size > 0
    ]
    return sum(weighted_scores) / ground_truth.size


def compute_s_measure(saliency: np.ndarray, ground_truth: np.ndarray) -> float:
    """Compute the structure measure (Fan et al., ICCV 2017) of `saliency` against `ground_truth`.

    Returns:
        The mean of an object-aware score and a region-aware score, from 0 to 1. If `ground_truth`
        is all true or all false, the result is 1 minus the mean absolute error.
    """
    object_fraction = ground_truth.mean()
    if object_fraction in (0, 1):
        return 1 - np.abs(saliency - ground_truth).mean()
    foreground_score = _compute_object_score(saliency[ground_truth])
    background_score = _compute_object_score(1 - saliency[~ground_truth])
    object_score = object_fraction * foreground_score + (1 - object_fraction) * background_score
    return max(0, (object_score + _compute_region_score(saliency, ground_truth)) / 2)
