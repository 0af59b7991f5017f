"""The gallery's files, and its behaviour in a browser."""

import os
from pathlib import Path

import numpy as np
import pytest

from salnet_train.review.corrections import read_corrections
from salnet_train.review.gallery import GalleryPhoto, write_gallery
from salnet_train.review.thumbnails import create_photo_thumbnail
from salprep.io.listing import list_images

pytestmark = pytest.mark.xdist_group("browser")

CLASS_NAMES = ["robin", "wren"]
PAGE_PATH = Path("out/labels.html")
PHOTOS_PER_PAGE = 60
PHOTO_WIDTH = 8  # In pixels. The photos of `create_photo` have the same width.
THUMBNAIL = create_photo_thumbnail(np.zeros((6, PHOTO_WIDTH, 3), np.uint8))
PREDICTED_LABELS = ["robin", "unknown", "wren", "robin"]


def write_page(rows, page_path=PAGE_PATH, class_names=CLASS_NAMES):
    """Write a gallery of `rows` in which only the example of "robin" has a thumbnail."""
    photos = (GalleryPhoto(row, THUMBNAIL, THUMBNAIL) for row in rows)
    write_gallery(page_path, photos, class_names, "A summary.", {"robin/1.png": THUMBNAIL}.get)
    return page_path


def get_image_width(image_locator):
    return image_locator.evaluate("image => image.decode().then(() => image.naturalWidth)")


@pytest.fixture
def rows(create_photo, create_row):
    """The rows of a.png to d.png, in order of increasing score and with PREDICTED_LABELS.

    Only a.png is ambiguous, because of its `two_fit`. The runner-up class defaults to "wren".
    """
    return [
        create_row(create_photo("a.png"), "robin", score=0.4, two_fit=0.5),
        create_row(create_photo("b.png"), "unknown", score=0.5),
        create_row(create_photo("c.png"), "wren", "robin", score=0.6),
        create_row(create_photo("d.png"), "robin", score=0.7),
    ]


@pytest.fixture
def gallery(rows, open_gallery):
    return open_gallery(write_page(reversed(rows)))


def test_write_gallery_with_few_photos_writes_single_file(rows):
    write_page(rows)
    assert list(PAGE_PATH.parent.iterdir()) == [PAGE_PATH]


def test_write_gallery_again_deletes_only_its_unused_thumbnails(rows, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("salnet_train.review.gallery.MAX_EMBEDDED_PHOTOS", len(rows) - 1)
        write_page(rows)
    [thumbnail_path] = Path("out/labels_files").iterdir()
    # The thumbnail's suffix prevents it from being listed as an image.
    assert list_images(Path()) == ["a.png", "b.png", "c.png", "d.png"]
    # This name has a thumbnail's format, but is not the hash of the file's content.
    other_path = thumbnail_path.with_stem("0" * 16)
    other_path.write_text("a user's file")
    write_page(rows)
    assert list(thumbnail_path.parent.iterdir()) == [other_path]


def test_gallery_after_corrections_and_reload_saves_file_for_update(gallery, monkeypatch):
    gallery.click_button("a.png", "Move to wren")
    gallery.move_photo("b.png", "blue tit")
    gallery.click_button("c.png", "Confirm")
    gallery.page.reload()
    assert gallery.get_labels() == ["wren", "blue tit", "wren", "robin"]

    csv_path = gallery.save_corrections(Path("downloads").absolute())
    expected = {
        Path("a.png").resolve(): "wren",
        Path("b.png").resolve(): "blue tit",
        Path("c.png").resolve(): "wren",
    }
    monkeypatch.chdir("out")
    assert csv_path.name == "labels-corrections.csv"
    assert read_corrections(csv_path, CLASS_NAMES) == expected


def test_keyboard_shortcuts_label_successive_photos_and_undo_reverts_labels(gallery):
    gallery.press_keys("u")  # Label a.png as unknown.
    gallery.press_keys("r")  # Give b.png its runner-up class.
    gallery.press_keys("m", *"ROB", "Enter")  # Move c.png to the class that matches "ROB".
    gallery.press_keys("c")  # Confirm d.png.
    assert gallery.get_labels() == ["unknown", "wren", "robin", "robin"]
    assert gallery.get_filter_counts()["Reviewed"] == "4"
    gallery.press_keys("z", "Control+z")  # Undo the changes to d.png and c.png.
    gallery.press_keys("ArrowLeft", "Delete")  # Reset b.png.
    gallery.page.reload()
    assert gallery.get_labels() == ["unknown", *PREDICTED_LABELS[1:]]
    assert gallery.get_filter_counts()["Reviewed"] == "1"


def test_gallery_changes_selected_range_as_one_undoable_step(gallery):
    gallery.page.get_by_label("Select a.png").click()
    gallery.page.get_by_label("Select c.png").click(modifiers=["Shift"])
    gallery.page.get_by_role("group", name="Selection").get_by_text("Move…").click()
    gallery.page.locator("#class-options").get_by_text("wren").click()
    assert gallery.get_labels() == ["wren", "wren", "wren", "robin"]
    gallery.page.get_by_role("button", name="Undo").click()
    assert gallery.get_labels() == PREDICTED_LABELS


def test_gallery_filters_and_groups_photos_with_counts(gallery):
    assert gallery.get_filter_counts() == {
        **{"All photos": "4", "Not reviewed": "4", "Ambiguous": "1", "Reviewed": "0"},
        **{"All labels": "4", "unknown": "1", "robin": "2", "wren": "1"},
    }
    gallery.page.get_by_label("Group by label").check()
    assert gallery.get_paths() == ["b.png", "a.png", "d.png", "c.png"]
    headings = gallery.page.locator("#grid h2").all_text_contents()
    assert headings == ["unknown (1 photo)", "robin (2 photos)", "wren (1 photo)"]
    gallery.select_filter("robin")
    assert gallery.get_paths() == ["a.png", "d.png"]
    gallery.select_filter("Ambiguous")
    assert gallery.get_paths() == ["a.png"]
    gallery.select_filter("wren")
    assert gallery.page.get_by_text("No photo matches").is_visible()


def test_gallery_shows_example_saliency_map_and_enlarged_original(gallery):
    card = gallery.get_card("a.png")
    assert get_image_width(card.locator(".example img")) == PHOTO_WIDTH
    assert gallery.get_card("c.png").locator(".example img").count() == 0
    assert card.locator(".saliency").is_hidden()
    gallery.press_keys("s")  # Show the saliency maps.
    assert card.locator(".saliency").is_visible()
    gallery.click_button("a.png", "Enlarge")
    assert get_image_width(gallery.page.locator("#viewer img[src='../a.png']")) == PHOTO_WIDTH
    gallery.press_keys("u")  # Label a.png as unknown, which advances the viewer to b.png.
    assert gallery.page.locator("#viewer .original").text_content() == "b.png"
    assert gallery.get_labels()[0] == "unknown"


def test_gallery_restores_correction_only_if_page_photo_and_classes_are_unchanged(
    gallery, rows, create_photo, create_row
):
    def count_reviewed_photos(*arguments):
        gallery.page.goto(write_page(*arguments).absolute().as_uri())
        return int(gallery.get_filter_counts()["Reviewed"])

    gallery.press_keys("c", "u")  # Confirm a.png, and label b.png as unknown.
    assert count_reviewed_photos(rows, Path("other/labels.html")) == 0
    assert count_reviewed_photos([create_row("a.png", "red", "blue")], PAGE_PATH, ["red"]) == 0
    assert count_reviewed_photos(rows[1:]) == 1
    assert count_reviewed_photos(rows) == 2
    create_photo("other.png").replace("a.png")  # Change the content of a.png.
    assert count_reviewed_photos(rows) == 1


def test_gallery_in_two_tabs_shows_corrections_of_both(gallery, open_gallery):
    other_tab = open_gallery(PAGE_PATH)
    gallery.click_button("a.png", "Unknown")
    other_tab.click_button("d.png", "Unknown")
    gallery.page.get_by_text("Save corrections (2)").wait_for()
    assert gallery.get_labels() == ["unknown", "unknown", "wren", "unknown"]


def test_gallery_with_full_storage_warns_and_still_saves(gallery):
    gallery.page.evaluate(
        "() => { Storage.prototype.setItem = () => { throw new DOMException('full'); }; }"
    )
    gallery.press_keys("u")  # Label a.png as unknown.
    assert "cannot store your corrections" in gallery.page.get_by_role("alert").text_content()
    assert list(read_corrections(gallery.save_corrections("."), CLASS_NAMES).values()) == [
        "unknown"
    ]


def test_gallery_keeps_unusual_names_as_text(create_photo, create_row, open_gallery):
    # These names have special meanings in HTML, JavaScript, URLs, CSV or spreadsheets, or are not
    # ASCII. The last stem is not valid UTF-8.
    labels = ["</script><b>", "=A1", "007", "7", "-1", 'a,"b";', "__proto__", "caf\u00e9"]
    stems = ["<img src=x>", "=1", "#?%41", "a:b", "a\nb", 'a,"b"', "a\\b", os.fsdecode(b"\xe9")]
    paths = [create_photo(f"{stem}.png") for stem in stems]
    gallery = open_gallery(write_page(map(create_row, paths, labels), class_names=labels))
    assert gallery.get_labels() == labels
    urls = gallery.page.locator("#grid a").evaluate_all("links => links.map(link => link.href)")
    assert list(map(Path.from_uri, urls)) == [path.resolve() for path in paths]

    gallery.press_keys("a", "c")  # Select all photos on the page, and confirm them.
    csv_path = gallery.save_corrections(".")
    # The single quote prevents a spreadsheet from evaluating the label as a formula.
    assert ",'=A1\n" in csv_path.read_text("utf-8")
    expected = {path.resolve(): label for path, label in zip(paths, labels, strict=True)}
    assert read_corrections(csv_path, labels) == expected


def test_gallery_at_phone_width_needs_no_horizontal_scrolling(gallery):
    phone_width = 360
    gallery.page.set_viewport_size({"width": phone_width, "height": 740})
    assert gallery.page.evaluate("document.documentElement.scrollWidth") <= phone_width


def test_gallery_with_ten_thousand_photos_renders_one_page(create_photo, create_row, open_gallery):
    source_path = create_photo("source.png")
    paths = [Path(f"{index}.png") for index in range(10_000)]
    for path in paths:
        path.hardlink_to(source_path)
    gallery = open_gallery(write_page(create_row(path, "robin") for path in paths))
    assert gallery.get_filter_counts()["All photos"] == "10,000"
    gallery.page.get_by_role("button", name="Next").click()
    second_page_paths = paths[PHOTOS_PER_PAGE : 2 * PHOTOS_PER_PAGE]
    assert gallery.get_paths() == [str(path) for path in second_page_paths]
    assert get_image_width(gallery.get_card(second_page_paths[0]).locator(".photo")) == PHOTO_WIDTH
    gallery.press_keys("a", "u")  # Select all photos on the page, and label them as unknown.
    gallery.page.reload()
    assert gallery.get_filter_counts()["unknown"] == str(PHOTOS_PER_PAGE)
