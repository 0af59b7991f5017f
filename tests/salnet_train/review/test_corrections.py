"""Reading corrections from the gallery's file and from an edited `labels.csv`."""

from pathlib import Path

import pytest

from salnet_train.review.corrections import read_corrections
from salnet_train.review.rows import write_results
from salprep.errors import InputError

CLASS_NAMES = ["robin", "wren", "007"]


@pytest.fixture(autouse=True)
def photo_paths(create_photo):
    return [create_photo(f"photos/{name}.png") for name in "abcde"]


def read_text_as_corrections(text, csv_path=Path("corrections.csv"), encoding="utf-8"):
    """Write `text` to `csv_path`, and return the corrections by file name."""
    csv_path.write_text(text, encoding)
    return {path.name: label for path, label in read_corrections(csv_path, CLASS_NAMES).items()}


@pytest.fixture
def labels_text(photo_paths, create_row):
    """The content of an unedited `labels.csv`."""
    labels = "robin", "robin", "unknown", "unknown", "007"
    write_results(Path("labels.csv"), list(map(create_row, photo_paths, labels)))
    return Path("labels.csv").read_text()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,label\nphotos/a.png,007\nphotos/b.png,unknown\nphotos/c.png,'=A1\n", "utf-8"),
        (
            "Birds;\r\nLabel;Path\r\n7;photos\\a.png\r\n;\r\nUnknown ;photos/b.png\r\n"
            "=A1;./photos/c.png\r\n7;photos/a.png\r\n",
            "utf-16",
        ),
    ],
)
def test_read_corrections_with_clean_or_spreadsheet_file_gives_same_labels(text, encoding):
    expected = {"a.png": "007", "b.png": "unknown", "c.png": "=A1"}
    assert read_text_as_corrections(text, encoding=encoding) == expected


def test_read_corrections_finds_paths_relative_to_file_or_in_other_unicode_form(create_photo):
    create_photo("photos/e\u0301.png")
    text = "path,label\na.png,wren\nphotos/b.png,wren\n\u00e9.png,wren\n"
    assert len(read_text_as_corrections(text, Path("photos/corrections.csv"))) == 3


def test_read_corrections_with_path_in_both_directories_raises_input_error(create_photo):
    create_photo("a.png")
    with pytest.raises(InputError, match=r"line 2: the relative path a\.png matches both"):
        read_text_as_corrections("path,label\na.png,wren\n", Path("photos/corrections.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n", "has only a header"),
        ("path,label\nphotos/a.png,wren\nz.png,wren\n", r"1 photo .*'z\.png'.* line 3"),
        ("path,label\nphotos/a.png,wren\n./photos/a.png,robin\n", "line 3: .* but line 2 gives"),
        ('path,label\nphotos/a.png,"new\nclass"\n', "control character"),
        ("path,label,score,runner_up\nphotos/a.png,wren,1,robin\n", "columns: 'nearest_example'"),
        ("path,label,runner_up,nearest_example\nphotos/a.png,wren,robin,1\n", "<class>/<name>"),
    ],
)
def test_read_corrections_with_invalid_file_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        read_text_as_corrections(text)


@pytest.mark.parametrize(
    ("name", "original_label", "label"),
    [
        ("a.png", "robin", "wren"),
        ("a.png", "robin", "unknown"),
        ("a.png", "robin", "new class"),
        ("c.png", "unknown", "wren"),
        ("c.png", "unknown", "robin"),
    ],
)
def test_read_corrections_with_labels_csv_returns_only_edited_row(
    labels_text, name, original_label, label
):
    text = labels_text.replace(f"{name},{original_label}", f"{name},{label}")
    text_from_spreadsheet = text.replace(",007,", ",7,")
    assert read_text_as_corrections(text_from_spreadsheet) == {name: label}


def test_read_corrections_with_labels_csv_ignores_deleted_photo_of_unedited_row(labels_text):
    Path("photos/b.png").unlink()
    text = labels_text.replace("a.png,robin", "a.png,wren")
    assert read_text_as_corrections(text) == {"a.png": "wren"}


@pytest.mark.usefixtures("labels_text")
@pytest.mark.parametrize("class_names", [CLASS_NAMES, ["other", "classes"]])
def test_read_corrections_with_unedited_labels_csv_raises_input_error(class_names):
    with pytest.raises(InputError, match="every label is the classifier's prediction"):
        read_corrections(Path("labels.csv"), class_names)


def test_read_corrections_with_missing_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"missing\.csv does not exist"):
        read_corrections(tmp_path / "missing.csv", ["robin"])
