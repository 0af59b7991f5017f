"""The selection of salient cells."""

import pytest
import torch

from salnet_train.models.frozen.sampling import normalize_masks, select_cells


def select_from_mask(mask, aspect_ratio, cell_count):
    photo_shapes = torch.tensor([[3000.0, 3000 * aspect_ratio]])
    return select_cells(normalize_masks(mask[None]), photo_shapes, cell_count)


@pytest.mark.parametrize("aspect_ratio", [0.01, 1 / 3, 1, 1.5, 8, 100])
@pytest.mark.parametrize("cell_count", [3, 91, 192])
@pytest.mark.parametrize("object_side", [0, 1, 30, 64])
def test_select_cells_returns_distinct_cells_inside_photo(aspect_ratio, cell_count, object_side):
    mask = torch.zeros(64, 64, dtype=torch.uint8)
    mask[64 - object_side :, 64 - object_side :] = 255

    centers, sizes = select_from_mask(mask, aspect_ratio, cell_count)

    assert len(centers[0].unique(dim=0)) == cell_count
    assert (centers.abs() + sizes / 2).max() <= 1 + 1e-5


@pytest.mark.parametrize("aspect_ratio", [1 / 3, 1, 3])
def test_select_cells_covers_object_with_cells_that_are_square_in_photo(aspect_ratio):
    mask = torch.zeros(64, 64, dtype=torch.uint8)
    mask[32:56, 8:32] = 255  # The centre is at (−0.375, 0.375), and the side is 0.75.

    cells = select_from_mask(mask, aspect_ratio, 192)

    width, height = cells.sizes[0, 0].tolist()
    assert width * aspect_ratio / height == pytest.approx(1, abs=0.06)
    center, size = cells.compute_bounds()
    assert center[0, 0].tolist() == pytest.approx([-0.375, 0.375], abs=0.06)
    assert size[0, 0].tolist() == pytest.approx([0.95, 0.95], abs=0.15)


@pytest.mark.parametrize(("photo_side", "expected_area"), [(84, 1), (168, 0.25), (1000, 0.12)])
def test_select_cells_with_tiny_object_limits_zoom_by_resolution(photo_side, expected_area):
    mask = torch.zeros(1, 64, 64, dtype=torch.uint8)
    mask[:, 30:34, 30:34] = 255

    cells = select_cells(normalize_masks(mask), torch.full((1, 2), float(photo_side)), 192)

    assert 192 * cells.sizes.prod() / 4 == pytest.approx(expected_area, rel=0.05)
