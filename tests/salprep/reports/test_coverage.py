"""Coverage statistics of stores."""

import shutil

import h5py

from salprep.reports.coverage import compute_coverage


def test_compute_coverage_with_known_masks_returns_percentages(store_directory, tmp_path):
    store_path = shutil.copyfile(store_directory / "rbd.h5", tmp_path / "rbd.h5")
    with h5py.File(store_path, "r+") as store:
        masks = store["masks"]
        masks[:180] = 51  # The first 60 masks cover 20%, and their foregrounds are empty.
        masks[60:180, :8] = 255  # The next 120 masks cover 40%.
        masks[180:] = 255  # The last 60 masks cover 100%, and their backgrounds are empty.

    row = compute_coverage(store_path)

    assert row["coverage"] == (20 + 40 + 40 + 100) / 4
    assert row["empty_foregrounds"] == 25
    assert row["empty_backgrounds"] == 25


def test_compute_coverage_with_dilated_store_returns_its_radius(store_directory):
    assert compute_coverage(store_directory / "r2.h5")["radius"] == 0.1
