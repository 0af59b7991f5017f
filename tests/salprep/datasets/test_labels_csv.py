"""Tests of the `labels_csv` format."""

from itertools import product

import pytest

from salprep.datasets import list_dataset
from salprep.errors import InputError

LABEL_BY_STEM = {"0": "cat", "1": "dog", "2": "fox", "3": "cat"}


@pytest.fixture
def write_dataset(dataset_directory, create_files):
    """A function that writes a CSV file and empty images, and returns each image's label by path.

    The templates are filled with the `stem` and `label` of each image in LABEL_BY_STEM.
    """

    def write_files(
        csv_name="labels.csv",
        header="filename,label",
        row_template="{stem}.jpg,{label}",
        path_template="images/{stem}.jpg",
    ):
        lines, label_by_path = [header], {}
        for stem, label in LABEL_BY_STEM.items():
            lines.append(row_template.format(stem=stem, label=label))
            label_by_path[path_template.format(stem=stem, label=label)] = label
        create_files(*label_by_path)
        (dataset_directory / csv_name).write_text("\n".join(lines) + "\n")
        return label_by_path

    return write_files


def list_label_by_path(directory):
    return {entry.path: entry.label for entry in list_dataset(directory)}


LAYOUTS = {
    "images directory": {},
    "train.csv": {"csv_name": "train.csv"},
    "images next to the file": {"path_template": "{stem}.jpg"},
    "directory with any name": {"path_template": "My photos/{stem}.jpg"},
    "relative paths": {"row_template": ".\\images\\{stem}.jpg,{label}"},
    "names without suffix": {"header": "id,breed", "row_template": "{stem},{label}"},
    "tabs": {"csv_name": "a.TSV", "header": "Class\tImage", "row_template": "{label}\t{stem}.jpg"},
    "class directories": {"csv_name": "train.csv", "path_template": "{label}/{stem}.jpg"},
    "suffix in other case": {"path_template": "images/{stem}.JPG"},
    "directories that are not classes": {"path_template": "batch{stem}/{stem}.jpg"},
    "nested classes": {
        "row_template": "group{stem}/{label}/0.jpg,{label}",
        "path_template": "group{stem}/{label}/0.jpg",
    },
    "other Unicode form": {
        "row_template": "\u00e9{stem}.jpg,{label}",
        "path_template": "images/e\u0301{stem}.jpg",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_list_dataset_with_labels_csv_returns_label_of_each_image(
    layout, write_dataset, dataset_directory
):
    expected_labels = write_dataset(**LAYOUTS[layout])
    assert list_label_by_path(dataset_directory) == expected_labels


@pytest.mark.parametrize("csv_name", ["train.csv", "labels.csv"])
def test_list_dataset_with_competition_layout_ignores_unlabeled_test_images(
    csv_name, write_dataset, dataset_directory, create_files
):
    expected_labels = write_dataset(csv_name, path_template="train/{stem}.jpg")
    create_files(*(f"test/{stem}.jpg" for stem in LABEL_BY_STEM))
    (dataset_directory / "test.csv").write_text("filename\n0.jpg\n")
    (dataset_directory / "sample_submission.csv").write_text("filename,label\n0.jpg,dog\n")
    assert list_label_by_path(dataset_directory) == expected_labels


def test_list_dataset_with_missing_image_does_not_use_same_name_in_other_directory(
    write_dataset, dataset_directory, create_files
):
    write_dataset(path_template="train/{stem}.jpg")
    create_files(*(f"test/{stem}.jpg" for stem in LABEL_BY_STEM))
    (dataset_directory / "train/0.jpg").unlink()
    with pytest.raises(InputError, match=r"(?s)Cannot find 1 .*labels\.csv, line 2: 0\.jpg"):
        list_dataset(dataset_directory)


@pytest.mark.parametrize(
    ("options", "extra_paths", "message_pattern"),
    [
        ({"header": "a,b"}, [], "Expected a header with the columns 'filename,label'"),
        ({"header": "file,species,category"}, [], "could give the class: 'category', 'species'"),
        ({"row_template": "0.jpg,{label}"}, [], r"0\.jpg is already listed as class cat\."),
        ({"row_template": "{stem}.jpg,{label}\0"}, [], r"'cat\\x00' contains a control character"),
        ({"row_template": "{stem}.jpg,cat"}, [], "at least 3 classes"),
        ({"row_template": "{stem},{label}"}, ["images/0.png"], "'0' in .* several images"),
        ({"path_template": "a/{stem}.jpg"}, ["b/0.jpg"], "images: 'a/0.jpg', 'b/0.jpg'"),
        ({"row_template": "{stem}.jpg,#N/A"}, [], "line 2: expected a class for 0.jpg"),
        ({"csv_name": "notes.csv", "path_template": "{stem}/{stem}.jpg"}, [], "different classes"),
        ({"row_template": "{stem}.jpg,", "path_template": "{stem}/0.jpg"}, [], "expected a value"),
    ],
)
def test_list_dataset_with_ambiguous_or_invalid_labels_raises_with_cause(
    options, extra_paths, message_pattern, write_dataset, dataset_directory, create_files
):
    write_dataset(**options)
    create_files(*extra_paths)
    with pytest.raises(InputError, match=message_pattern):
        list_dataset(dataset_directory)


def test_list_dataset_with_two_label_files_reports_both(write_dataset, dataset_directory):
    write_dataset("labels.csv")
    write_dataset("old.csv")
    with pytest.raises(InputError, match=r"found 2: labels\.csv, old\.csv"):
        list_dataset(dataset_directory)


def test_list_dataset_with_absolute_paths_returns_label_of_each_image(
    write_dataset, dataset_directory
):
    expected_labels = write_dataset(
        row_template=f"{dataset_directory}/images/{{stem}}.jpg,{{label}}"
    )
    assert list_label_by_path(dataset_directory) == expected_labels


def test_list_dataset_with_unclosed_quote_in_unused_column_reports_its_line(
    write_dataset, dataset_directory
):
    write_dataset()
    csv_text = 'filename,label,note\n0.jpg,cat\n1.jpg,dog\n2.jpg,fox,"blurred\n3.jpg,cat\n'
    (dataset_directory / "labels.csv").write_text(csv_text)
    with pytest.raises(InputError, match="line 4: a double quote is never closed"):
        list_dataset(dataset_directory)


@pytest.fixture
def write_split_column(write_dataset, dataset_directory):
    """A function that writes the dataset with one of `split_names` for each image."""

    def write_files(split_names):
        write_dataset()
        lines = ["filename,label,split"]
        for (stem, label), split_name in zip(LABEL_BY_STEM.items(), split_names, strict=True):
            lines.append(f"{stem}.jpg,{label},{split_name}")
        (dataset_directory / "labels.csv").write_text("\n".join(lines))

    return write_files


@pytest.mark.parametrize("splits", [("train", "val", "test"), ("test", "train", "val")])
def test_list_dataset_with_split_column_uses_its_splits(
    splits, write_split_column, dataset_directory
):
    cat_split, dog_split, fox_split = splits
    write_split_column([cat_split, dog_split, fox_split, cat_split])
    expected_keys = {(cat_split, "cat"), (dog_split, "dog"), (fox_split, "fox")}
    assert set(list_dataset(dataset_directory).class_keys) == expected_keys


@pytest.mark.parametrize("split_names", [["train"] * 4, ["0", "1", "2", "3"]])
def test_list_dataset_with_constant_or_fold_valued_split_column_generates_split(
    split_names, write_split_column, dataset_directory
):
    write_split_column(split_names)
    assert list_dataset(dataset_directory).splits == {"train", "val", "test"}


def test_list_dataset_with_split_column_that_divides_every_class_generates_split(
    dataset_directory, create_files
):
    lines = ["filename,label,split"]
    for label, split in product(("cat", "dog", "fox"), ("train", "test")):
        create_files(f"{label}_{split}.jpg")
        lines.append(f"{label}_{split}.jpg,{label},{split}")
    (dataset_directory / "labels.csv").write_text("\n".join(lines))
    assert list_dataset(dataset_directory).splits == {"train", "val", "test"}


def test_list_dataset_with_one_class_in_two_splits_reports_class(
    write_split_column, dataset_directory
):
    write_split_column(["train", "val", "test", "test"])
    with pytest.raises(InputError, match="more than one split: 'cat'"):
        list_dataset(dataset_directory)


def test_list_dataset_with_split_file_that_contradicts_split_column_reports_class(
    write_split_column, dataset_directory, tmp_path
):
    write_split_column(["train", "val", "test", "train"])
    (tmp_path / "split.csv").write_text("class,split\nfox,train\n")
    with pytest.raises(InputError, match=r"'fox' to test, but .*split\.csv assigns it to train"):
        list_dataset(dataset_directory, tmp_path / "split.csv")
