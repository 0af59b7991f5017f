"""Photos, result rows and a headless browser for the tests of `salnet_train.review`."""

import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from salnet_train.review.rows import UNKNOWN_LABEL, ResultRow


class GalleryPage:
    """A gallery in the Playwright `page`, with the actions of a user."""

    def __init__(self, page):
        self.page = page

    def get_card(self, photo_path):
        """Return the locator of the card whose link shows `photo_path`."""
        link = self.page.get_by_role("link", name=str(photo_path), exact=True)
        return self.page.locator("#grid .card").filter(has=link)

    def get_paths(self):
        return self.page.locator("#grid .original").all_text_contents()

    def get_labels(self):
        return self.page.locator("#grid .label").all_text_contents()

    def get_filter_counts(self):
        """Return the number of photos that each filter shows, by the filter's name."""
        texts = self.page.locator("nav label span").all_text_contents()
        return dict(zip(texts[::2], texts[1::2], strict=True))

    def select_filter(self, name):
        self.page.get_by_role("radio", name=name).click()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click_button(self, photo_path, name):
        self.get_card(photo_path).get_by_role("button", name=name).click()

    def move_photo(self, photo_path, label):
        """Move the photo at `photo_path` to the existing or new class `label`."""
        self.click_button(photo_path, "Move…")
        self.page.get_by_label("Find a class").fill(label)
        self.press_keys("Enter")

    def save_corrections(self, directory):
        """Click the save button, and return the path of the file downloaded to `directory`."""
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name="Save corrections").click()
        csv_path = Path(directory) / download.value.suggested_filename
        download.value.save_as(csv_path)
        return csv_path


# Playwright runs an event loop, which must end before other modules call `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. The test is skipped if Chromium or Playwright is not installed."""
    sync_api = pytest.importorskip("playwright.sync_api")
    executable_path = shutil.which("chromium") or shutil.which("google-chrome")
    if executable_path is None:
        pytest.skip("needs Chromium")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def open_gallery(browser):
    """A function that opens an HTML file in a new tab, and returns a `GalleryPage`.

    The tabs of one test share their storage, and are offline. The test fails if a tab logs an error
    to the console or throws an exception.
    """
    errors = []
    context = browser.new_context(offline=True)
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    context.on("weberror", lambda web_error: errors.append(web_error.error))

    def open_page(page_path):
        page = context.new_page()
        page.goto(Path(page_path).absolute().as_uri())
        return GalleryPage(page)

    yield open_page
    context.close()
    assert errors == []


@pytest.fixture
def create_photo(tmp_path, monkeypatch):
    """A function that writes a PNG file whose pixels depend on its path, and returns the path.

    The working directory is a temporary directory.
    """
    monkeypatch.chdir(tmp_path)

    def write_photo(relative_path):
        path = Path(relative_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(bytes(path)))
        Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)).save(path, "PNG")
        return path

    return write_photo


@pytest.fixture(scope="session")
def create_row():
    """A function that returns a `ResultRow` with a consistent nearest example."""

    def create_result_row(path, label, runner_up="wren", score=0.9, two_fit=0.1):
        best_class = runner_up if label == UNKNOWN_LABEL else label
        example_name = f"{best_class}/1.png"
        return ResultRow(Path(path), label, score, runner_up, 0.05, 0.05, two_fit, example_name)

    return create_result_row
