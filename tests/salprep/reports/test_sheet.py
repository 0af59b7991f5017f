"""The contact sheet of masks and crops."""

import pytest

from salprep.errors import InputError
from salprep.io.images import read_image
from salprep.reports.sheet import plot_sheet

ROW_HEIGHT = 98


def test_plot_sheet_with_saliency_store_and_two_dilated_stores_writes_six_rows(
    store_directory, tmp_path
):
    store_paths = [store_directory / name for name in ("rbd.h5", "r1.h5", "r2.h5")]
    plot_sheet(store_paths, tmp_path / "sheet.png")
    assert read_image(tmp_path / "sheet.png").shape[0] == 6 * ROW_HEIGHT


def test_plot_sheet_with_store_as_output_path_raises_input_error(store_directory):
    with pytest.raises(InputError, match=r"output path that ends in \.png"):
        plot_sheet([store_directory / "rbd.h5"], store_directory / "r1.h5")
