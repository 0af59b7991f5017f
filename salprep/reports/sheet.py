"""A contact sheet of sample images with their masks, crops and dilated backgrounds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.io.store import open_store, read_store_settings
from salprep.io.suffixes import check_png_suffix
from salprep.io.transforms import resize_image, split_image

_SAMPLE_COUNT = 10
# These lengths are in pixels.
_TILE_SIZE = 96
_TILE_GAP = 2
_CAPTION_WIDTH = 150


def _read_tiles(store_paths: Sequence[Path]) -> dict[str, np.ndarray]:
    """Read up to _SAMPLE_COUNT evenly spaced images, masks and crops from each of `store_paths`.

    Returns:
        The tiles of each row of the contact sheet, keyed by the row's caption. Each value has the
        shape (sample_count, size, size, channels).

    Raises:
        InputError: A store is neither a saliency store nor a dilated store that follows one.
    """
    tiles: dict[str, np.ndarray] = {}
    for store_path in store_paths:
        with open_store(store_path) as store:
            store_kind = store.attrs["kind"]
            settings = read_store_settings(store)
            last_index = len(store["labels"]) - 1
            indices = np.unique(np.linspace(0, last_index, _SAMPLE_COUNT).astype(int))
            if store_kind == "saliency":
                detector_name = settings["detector"]
                foregrounds = store["foregrounds"][indices]
                backgrounds = store["backgrounds"][indices]
                tiles["image"] = foregrounds + backgrounds
                tiles[f"{detector_name} mask"] = store["masks"][indices][..., None]
                tiles[f"{detector_name} foreground"] = foregrounds
                tiles[f"{detector_name} background"] = backgrounds
            elif store_kind == "dilated" and "image" in tiles:
                _, backgrounds = split_image(tiles["image"], store["masks"][indices])
                tiles[f"{settings['detector']} dilated by {settings['radius']}"] = backgrounds
            else:
                raise InputError(
                    f"{store_path} is a store of kind '{store_kind}'. Expected a saliency store, "
                    "or a dilated store that is listed after its saliency store."
                )
    return tiles


def _render_sheet(tiles_by_caption: dict[str, np.ndarray]) -> np.ndarray:
    """Return an RGB image with one captioned row for each entry of `tiles_by_caption`."""
    stride = _TILE_SIZE + _TILE_GAP
    width = _CAPTION_WIDTH + _SAMPLE_COUNT * stride
    sheet = Image.new("RGB", (width, len(tiles_by_caption) * stride), "white")
    for row_index, (caption, tiles) in enumerate(tiles_by_caption.items()):
        top = row_index * stride
        ImageDraw.Draw(sheet).text((6, top + _TILE_SIZE // 2), caption, "black", font_size=13)
        for column_index, tile in enumerate(tiles):
            tile_image = Image.fromarray(resize_image(tile, _TILE_SIZE, _TILE_SIZE))
            sheet.paste(tile_image, (_CAPTION_WIDTH + column_index * stride, top))
    return np.asarray(sheet)


def plot_sheet(store_paths: Sequence[Path], output_path: Path) -> None:
    """Write a contact sheet with one column for each of up to ten evenly spaced images.

    Args:
        store_paths: Saliency stores, each optionally followed by its dilated stores. A saliency
            store adds three rows: masks, foregrounds and backgrounds. A dilated store adds one row
            of backgrounds.
        output_path: The PNG file to write.

    Raises:
        InputError: `output_path` is not a .png file, or a store is neither a saliency store nor a
            dilated store that follows one.
    """
    check_png_suffix(output_path)
    write_image(output_path, _render_sheet(_read_tiles(store_paths)))
