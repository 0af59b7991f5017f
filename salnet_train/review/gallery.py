"""The gallery: a static HTML page in which a user reviews and corrects the predicted labels.

The page's template, style sheet and scripts are in the directory `page`.
"""

import base64
import os
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Template

from salnet_train.review.rows import UNKNOWN_LABEL, ResultRow
from salnet_train.review.thumbnail_directory import ThumbnailDirectory
from salprep.io.atomic import write_atomically
from salprep.io.hashing import hash_json
from salprep.io.output_paths import get_relative_paths

# A page with more embedded thumbnails would open slowly, because each adds about 25 kB.
MAX_EMBEDDED_PHOTOS = 1000

# The scripts are concatenated in this order, and share one scope.
_SCRIPT_NAMES = "state.js", "csv.js", "cards.js", "filters.js", "grid.js", "dialogs.js", "main.js"
_HASHED_BYTE_COUNT = 65536  # A photo's ID depends on this many bytes at the start of its file.
# These are control characters, and the surrogates that represent bytes that are not UTF-8.
_NON_TEXT_PATTERN = re.compile(r"[\x00-\x1f\ud800-\udfff]")


class GalleryPhoto(NamedTuple):
    """One photo of the gallery, with JPEG files from `salnet_train.review.thumbnails`."""

    row: ResultRow
    thumbnail: bytes
    saliency_thumbnail: bytes | None


def write_gallery(
    page_path: Path,
    photos: Iterable[GalleryPhoto],
    class_names: Sequence[str],
    summary: str,
    get_example_thumbnail: Callable[[str], bytes | None],
) -> None:
    """Write the gallery of `photos`.

    A gallery of up to MAX_EMBEDDED_PHOTOS photos is a single file. The thumbnails of a larger
    gallery are written to a `ThumbnailDirectory`, one at a time.

    Args:
        page_path: The HTML file to write.
        photos: The photos, in any order. The file at each `row.path` must exist.
        class_names: The classifier's classes, without UNKNOWN_LABEL.
        summary: A sentence to show below the page's title.
        get_example_thumbnail: A function that returns the JPEG thumbnail of the example with the
            given name, or None if there is no thumbnail. It is called once for each name.

    Raises:
        InputError: A file cannot be written, or the overwrite rule protects `page_path`.
    """
    remaining_photos = iter(photos)
    first_photos = list(islice(remaining_photos, MAX_EMBEDDED_PHOTOS + 1))
    directory = ThumbnailDirectory(page_path)
    is_single_file = len(first_photos) <= MAX_EMBEDDED_PHOTOS
    create_url = _create_data_url if is_single_file else directory.add_thumbnail

    photo_records = [
        _create_photo_record(photo, page_path, create_url)
        for photo in chain(first_photos, remaining_photos)
    ]
    photo_records.sort(key=lambda record: record["score"])
    example_names = sorted({record["nearestExample"] for record in photo_records})
    page_data = {
        "photos": photo_records,
        "classNames": list(class_names),
        "unknownLabel": UNKNOWN_LABEL,
        "exampleUrls": {
            name: create_url(thumbnail)
            for name in example_names
            if (thumbnail := get_example_thumbnail(name))
        },
        "correctionsFileName": f"{page_path.stem}-corrections.csv",
    }
    _write_page(page_path, summary, page_data)
    directory.remove_unused_thumbnails()


def _create_data_url(thumbnail: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(thumbnail).decode()}"


def _create_photo_record(
    photo: GalleryPhoto, page_path: Path, create_url: Callable[[bytes], str]
) -> dict[str, Any]:
    """Return the JSON object that describes `photo` to the scripts of the page at `page_path`.

    `create_url` converts a thumbnail to the URL from which the page loads the thumbnail.
    """
    row = photo.row
    absolute_path = row.path.absolute()
    [path_from_page] = get_relative_paths([row.path], page_path.parent)
    is_text = not _NON_TEXT_PATTERN.search(str(absolute_path))
    return {
        "id": _compute_photo_id(row.path, page_path),
        "path": str(row.path),
        "csvPath": str(absolute_path) if is_text else absolute_path.as_uri(),
        "originalUrl": quote(os.fsencode(path_from_page)),
        "thumbnailUrl": create_url(photo.thumbnail),
        "saliencyUrl": create_url(photo.saliency_thumbnail) if photo.saliency_thumbnail else None,
        "predictedLabel": row.label,
        "score": float(row.score),
        "runnerUp": row.runner_up,
        "runnerUpScore": float(row.runner_up_score),
        "bestClass": row.best_class,
        "isAmbiguous": bool(row.is_ambiguous),
        "nearestExample": row.nearest_example,
    }


def _compute_photo_id(photo_path: Path, page_path: Path) -> str:
    """Return the key under which the browser stores the photo's corrected label.

    The key stays the same when the gallery at `page_path` is written again. It differs in another
    gallery, and after the file at `photo_path` is replaced by another photo.
    """
    with photo_path.open("rb") as file:
        checksum = zlib.crc32(file.read(_HASHED_BYTE_COUNT))
    locations = [os.path.abspath(path) for path in (page_path, photo_path)]  # noqa: PTH100
    return hash_json([locations, photo_path.stat().st_size, checksum])


def _write_page(page_path: Path, summary: str, page_data: dict[str, Any]) -> None:
    """Write the HTML page, with the style sheet, the scripts and `page_data` embedded in it."""
    stream = Template(_read_page_source("gallery.html"), autoescape=True).stream(
        title=page_path.stem,
        summary=summary,
        page_data=page_data,
        style=_read_page_source("gallery.css"),
        script="\n".join(map(_read_page_source, _SCRIPT_NAMES)),
    )
    with write_atomically(page_path) as temporary_path:
        stream.dump(str(temporary_path), "utf-8", "replace")


def _read_page_source(file_name: str) -> str:
    return files(__package__).joinpath("page", file_name).read_text("utf-8")
