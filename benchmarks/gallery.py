"""Time how long a large gallery takes to open and to respond in headless Chromium.

The gallery repeats the photos of a directory, with random scores and distinct thumbnail files.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from salnet_train.review.gallery import GalleryPhoto, write_gallery
from salnet_train.review.rows import ResultRow
from salnet_train.review.thumbnails import create_photo_thumbnail
from salprep.io.listing import list_images

CLASS_NAMES = [f"class {index}" for index in range(100)]
MAX_SOURCE_PHOTOS = 200
BROWSER_STARTUP_SECONDS = 5  # Chromium keeps initializing for a few seconds after its launch.
# The script returns once the first row of thumbnails is decoded and a frame is rendered.
WAIT_FOR_RENDERING = """async () => {
    const images = [...document.querySelectorAll("#grid .photo")].slice(0, 4);
    await Promise.all(images.map((image) => image.decode()));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}"""


def generate_photos(source: Path, directory: Path, photo_count: int) -> Iterator[GalleryPhoto]:
    """Yield `photo_count` photos, each a link in `directory` to one of the images in `source`."""
    rng = np.random.default_rng(0)
    thumbnail_by_path = {
        source / name: create_photo_thumbnail(np.asarray(Image.open(source / name).convert("RGB")))
        for name in list_images(source)[:MAX_SOURCE_PHOTOS]
    }
    for index, source_path in zip(range(photo_count), cycle(thumbnail_by_path)):
        path = directory / f"{index}{source_path.suffix}"
        path.symlink_to(source_path.resolve())
        label, runner_up = rng.choice(CLASS_NAMES, 2, replace=False).tolist()
        score, two_fit = rng.random(2)
        row = ResultRow(path, label, score, runner_up, 1 - score, 0, two_fit, f"{label}/1.jpg")
        # A JPEG decoder ignores the appended bytes, which make each thumbnail a separate file.
        yield GalleryPhoto(row, thumbnail_by_path[source_path] + index.to_bytes(4), None)


def print_response_times(page: Page, page_path: Path) -> None:
    """Open the gallery at `page_path` in `page`, and print the seconds that each action takes."""
    actions: dict[str, Callable[[], object]] = {
        "open": lambda: page.goto(page_path.as_uri()),
        "confirm a photo": lambda: page.keyboard.press("c"),
        "select the page": lambda: page.keyboard.press("a"),
        "mark the page unknown": lambda: page.keyboard.press("u"),
        "undo": lambda: page.keyboard.press("z"),
        "group by label": lambda: page.click("#group-by-label"),
        "next page": lambda: page.click("#next-page"),
        "filter ambiguous photos": lambda: page.get_by_label("Ambiguous").click(),
        "reload": page.reload,
    }
    for name, action in actions.items():
        start_time = time.perf_counter()
        action()
        page.evaluate(WAIT_FOR_RENDERING)
        print(f"{name}: {time.perf_counter() - start_time:.2f} s")


def main() -> None:
    """Write a gallery to a temporary directory, and print its response times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a directory of photos")
    parser.add_argument("--count", type=int, default=10_000, help="the gallery's number of photos")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        page_path = Path(directory) / "labels.html"
        photos = generate_photos(args.photos, Path(directory), args.count)
        start_time = time.perf_counter()
        write_gallery(page_path, photos, CLASS_NAMES, "", lambda _name: None)
        megabytes = page_path.stat().st_size / 1e6
        print(f"write: {time.perf_counter() - start_time:.2f} s, for a page of {megabytes:.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        time.sleep(BROWSER_STARTUP_SECONDS)
        print_response_times(page, page_path)


if __name__ == "__main__":
    main()
