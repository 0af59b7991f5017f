"""The selection of the salient image regions that are passed to the encoder.

A position is an (x, y) pair from −1 to 1 across the image, as in `grid_sample`. An image is a photo
that was stretched to a square, and the photo's shape restores the proportions. A shape is the
height and the width in pixels.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

COVERAGE = 1.5  # The area of the selected cells, relative to the salient area.
MIN_AREA_FRACTION = 0.12  # At least this fraction of a photo is selected, to limit the zoom.
MIN_PIXEL_COUNT = 84**2  # An object with fewer pixels is hard to recognise without its context.
MAX_ASPECT_RATIO = 8.0  # A photo with a larger aspect ratio is treated as having this one.

_MAP_SIDE = 56
_SALIENCY_OFFSET = 0.01  # With this offset, an empty mask selects the whole photo.
_SAMPLES_PER_PIXEL_SIDE = 2  # Averaging several samples for each pixel reduces aliasing.


class Cells(NamedTuple):
    """The selected cells of a grid. The cells are approximately square in the photo."""

    centers: Tensor  # (n, cell_count, 2) positions.
    sizes: Tensor  # (n, 1, 2): the width and the height of a cell.

    def compute_bounds(self) -> tuple[Tensor, Tensor]:
        """Return the (n, 1, 2) centres and sizes of the boxes that enclose each image's cells."""
        start, stop = self.centers.amin(1, keepdim=True), self.centers.amax(1, keepdim=True)
        return (start + stop) / 2, stop - start + self.sizes


def resize_images(images: Tensor, size: int) -> Tensor:
    """Return (n, 3, side, side) float `images` at a side of `size` pixels."""
    if images.shape[2] == size:
        return images
    return F.interpolate(images, size, mode="bicubic", antialias=images.shape[2] > size)


def normalize_masks(masks: Tensor) -> Tensor:
    """Convert (n, h, w) uint8 `masks` to small (n, 1, side, side) maps with a maximum near 1."""
    maps = F.interpolate(masks[:, None] / 255, 2 * _MAP_SIDE, mode="bilinear") + _SALIENCY_OFFSET
    # Squaring suppresses the regions that the detector is uncertain about.
    return F.avg_pool2d((maps / maps.amax((2, 3), keepdim=True)).square(), 2)


def compute_min_area_fractions(photo_shapes: Tensor) -> Tensor:
    """Return the (n, 1) minimum area fractions to select, given (n, 2) `photo_shapes`."""
    pixel_counts = photo_shapes[:, :1] * photo_shapes[:, 1:]
    return (MIN_PIXEL_COUNT / pixel_counts).clamp(MIN_AREA_FRACTION, 1.0)


def select_cells(saliency_maps: Tensor, photo_shapes: Tensor, cell_count: int) -> Cells:
    """Lay a grid over each photo, and select its `cell_count` most salient cells.

    A photo with a small object gets a fine grid, so the selected cells cover the object and a
    margin around it, whatever the object's size.

    Args:
        saliency_maps: The result of `normalize_masks`.
        photo_shapes: The (n, 2) shapes of the photos.
        cell_count: The number of cells to select in each photo.
    """
    area_fractions = (COVERAGE * saliency_maps.mean((2, 3))).clamp(max=1.0)
    area_fractions = torch.maximum(area_fractions, compute_min_area_fractions(photo_shapes))
    grid_cell_counts = cell_count / area_fractions
    aspect_ratios = photo_shapes[:, 1:] / photo_shapes[:, :1]
    aspect_ratios = aspect_ratios.clamp(1 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO)
    column_counts = (grid_cell_counts * aspect_ratios).sqrt().round().clamp(min=1)
    # Here and below, the term 0.5 keeps a rounding error from crossing a whole number.
    min_row_counts = ((cell_count - 0.5) / column_counts).ceil()
    row_counts = torch.maximum((grid_cell_counts / column_counts).round(), min_row_counts)
    sizes = 2 / torch.stack([column_counts, row_counts], 2)

    # All grids share one index range, which is long enough for the finest grid.
    max_cell_count = cell_count / MIN_AREA_FRACTION
    index_count = math.ceil(max_cell_count + math.sqrt(max_cell_count * MAX_ASPECT_RATIO))
    indices = torch.arange(index_count, device=saliency_maps.device)
    rows = ((indices + 0.5) / column_counts).floor()
    columns = indices - rows * column_counts
    centers = (torch.stack([columns, rows], 2) + 0.5) * sizes - 1

    # The wide blur ranks the cells around the object by their distance from it. The last two terms
    # break ties: the first in favour of the photo's centre, and the second by index.
    priority_maps = _blur_maps(saliency_maps, 1.5) + 0.3 * _blur_maps(saliency_maps, 6)
    priorities = sample_maps(priority_maps, centers)[..., 0]
    priorities = priorities - 1e-2 * centers.square().sum(2) - 2e-6 * indices
    priorities = priorities.masked_fill(rows >= row_counts, -torch.inf)
    return Cells(gather_rows(centers, priorities.topk(cell_count).indices), sizes)


def sample_saliency(saliency_maps: Tensor, positions: Tensor) -> Tensor:
    """Return the (n, count) mean saliency around the (n, count, 2) `positions`."""
    return sample_maps(_blur_maps(saliency_maps, 1), positions)[..., 0]


def sample_maps(maps: Tensor, positions: Tensor, mode: str = "bilinear") -> Tensor:
    """Return the (n, count, channels) values of (n, channels, h, w) `maps` at `positions`."""
    values = F.grid_sample(maps, positions[:, None], mode, "border", align_corners=False)
    return values[:, :, 0].mT


def sample_pixels(images: Tensor, cells: Cells, side: int, padding_mode: str) -> Tensor:
    """Resample each of `cells` to `side` × `side` pixels.

    Args:
        images: (n, 3, height, width) float images.
        cells: The regions to resample.
        side: The side of each region in the result, in pixels.
        padding_mode: The argument of `grid_sample` for positions outside the image.

    Returns:
        (n, 3, cell_count × side, side) images, in which the cells are stacked vertically.
    """
    positions = compute_grid_positions(cells, _SAMPLES_PER_PIXEL_SIDE * side).flatten(1, 2)
    samples = F.grid_sample(images, positions, padding_mode=padding_mode, align_corners=False)
    return F.avg_pool2d(samples, _SAMPLES_PER_PIXEL_SIDE)


def compute_grid_positions(cells: Cells, side: int) -> Tensor:
    """Return the (n, cell_count, side, side, 2) positions of a regular grid in each of `cells`."""
    steps = (torch.arange(side, device=cells.centers.device) + 0.5) / side - 0.5
    offsets = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2)
    return cells.centers[:, :, None, None] + offsets * cells.sizes[:, :, None, None]


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return the (n, k, d) rows of (n, count, d) `values` at the (n, k) `indices`."""
    return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))


def _blur_maps(maps: Tensor, sigma: float) -> Tensor:
    """Apply a Gaussian blur of `sigma` pixels to square `maps`, without darkening the borders."""
    coordinates = torch.arange(_MAP_SIDE, device=maps.device)
    kernel = (-((coordinates[:, None] - coordinates) ** 2) / (2 * sigma**2)).softmax(1)
    # Denormal numbers in the kernel's tails would slow down the products.
    kernel = kernel * (kernel > 1e-12)
    return kernel @ maps @ kernel.T
