"""Statistics of a store's masks: the area that they cover, and how often a crop is empty."""

from pathlib import Path

import numpy as np

from salprep.errors import InputError
from salprep.io.store import open_store, read_store_settings, split_into_blocks

_STATISTIC_COLUMNS = ("coverage", "empty_foregrounds", "empty_backgrounds")


def _sum_mask_statistics(masks: np.ndarray) -> np.ndarray:
    """Sum three statistics over the uint8 `masks`, of shape (mask_count, height, width).

    Returns:
        An array of shape (3,): the sum of the masks' mean values on a scale of 0 to 1, the number
        of masks with no foreground pixel, and the number of masks with no background pixel.
    """
    flat_masks = masks.reshape(len(masks), -1)
    coverage = flat_masks.mean(axis=1) / 255
    is_foreground_empty = flat_masks.max(axis=1) < 128
    is_background_empty = flat_masks.min(axis=1) > 127
    return np.sum([coverage, is_foreground_empty, is_background_empty], axis=1)


def compute_coverage(store_path: Path) -> dict[str, str | float]:
    """Compute one row of the coverage table for the saliency or dilated store at `store_path`.

    Returns:
        The store's `dataset`, `detector` and `radius` settings, and three percentages. `coverage`
        is the mean mask value. `empty_foregrounds` is the percentage of masks with no value above
        127, and `empty_backgrounds` is the percentage of masks with no value below 128.

    Raises:
        InputError: The file is not a saliency store or a dilated store.
    """
    with open_store(store_path) as store:
        if store.attrs["kind"] not in ("saliency", "dilated"):
            raise InputError(
                f"Expected a store of kind 'saliency' or 'dilated', but {store_path} has kind "
                f"'{store.attrs['kind']}'."
            )
        settings = read_store_settings(store)
        masks = store["masks"]
        totals = np.zeros(len(_STATISTIC_COLUMNS))
        for block in split_into_blocks(masks):
            totals += _sum_mask_statistics(masks[block])
        percentages = (100 * totals / len(masks)).round(2).tolist()
    row = {key: settings.get(key, "") for key in ("dataset", "detector", "radius")}
    return row | dict(zip(_STATISTIC_COLUMNS, percentages, strict=True))
