"""A small sample dataset in every format.

To test a new format, add a function to `SAMPLE_WRITERS`. It writes a dataset into a directory and
returns the images of each class, in the order that ingest must store them.
"""

import io
import json
import pickle
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from salprep.datasets.mini_imagenet import SPLIT_BY_LABEL
from salprep.datasets.openmic import EXHIBITIONS_BY_PART
from salprep.errors import InputError
from salprep.io.images import write_image
from salprep.io.store import open_store
from salprep.stages.ingest import ingest_dataset

IMAGE_SHAPE = (20, 24, 3)
IMAGES_PER_CLASS = 4
STORE_SIZE = 16
ALL_LABELS = sorted(SPLIT_BY_LABEL)
LABELS_BY_SPLIT = {
    split: [label for label in ALL_LABELS if SPLIT_BY_LABEL[label] == split][:3]
    for split in ("train", "val", "test")
}
UNUSED_IMAGE = np.zeros(IMAGE_SHAPE, np.uint8)  # for the files that ingest must not read


class SampleImage(NamedTuple):
    label: str
    file_name: str
    pixels: np.ndarray


def generate_images(labels, images_per_class):
    """Return `images_per_class` seeded random images for each of `labels`, keyed by label."""
    rng = np.random.default_rng(0)
    shape = (images_per_class, *IMAGE_SHAPE)
    return {label: rng.integers(256, size=shape, dtype=np.uint8) for label in labels}


IMAGES_BY_LABEL = generate_images(
    [label for labels in LABELS_BY_SPLIT.values() for label in labels], IMAGES_PER_CLASS
)


def list_images(*splits):
    """Return the images of `splits` with classes interleaved and unsorted, as formats allow."""
    return [
        SampleImage(label, f"{label}_{index}.png", IMAGES_BY_LABEL[label][index])
        for split in splits
        for index in range(IMAGES_PER_CLASS)
        for label in reversed(LABELS_BY_SPLIT[split])
    ]


def write_class_directories(directory):
    for image in list_images(*LABELS_BY_SPLIT):
        write_image(directory / image.label / image.file_name, image.pixels)
    return IMAGES_BY_LABEL


def write_split_directories(directory):
    for split in LABELS_BY_SPLIT:
        for image in list_images(split):
            write_image(directory / split / image.label / image.file_name, image.pixels)
    return IMAGES_BY_LABEL


def write_split_csvs(
    directory,
    header="filename,label",
    row_template="{file_name},{label}",
    path_template="images/{file_name}",
):
    """Write a `csv` dataset. Both templates are filled with the fields of each SampleImage."""
    for split in LABELS_BY_SPLIT:
        lines = [header]
        for image in reversed(list_images(split)):
            write_image(directory / path_template.format(**image._asdict()), image.pixels)
            lines.append(row_template.format(**image._asdict()))
        (directory / f"{split}.csv").write_text("\n".join(lines) + "\n")
    return IMAGES_BY_LABEL


def write_labels_csv(directory):
    lines = ["filename,label"]
    for image in list_images(*LABELS_BY_SPLIT):
        write_image(directory / "images" / image.file_name, image.pixels)
        lines.append(f"{image.file_name},{image.label}")
    (directory / "labels.csv").write_text("\n".join(lines) + "\n")
    return IMAGES_BY_LABEL


def write_ren_pickles(directory, validation_name="val", protocol=2):
    """Write a `ren_pickles` dataset, with `validation_name` in the val split's file name."""
    for split, labels in LABELS_BY_SPLIT.items():
        images = list_images(split)
        indices_by_label = {
            label: [index for index, image in enumerate(images) if image.label == label]
            for label in labels
        }
        content = {
            "image_data": np.stack([image.pixels for image in images]),
            "class_dict": indices_by_label,
        }
        split_name = validation_name if split == "val" else split
        path = directory / f"mini-imagenet-cache-{split_name}.pkl"
        path.write_bytes(pickle.dumps(content, protocol))
    return IMAGES_BY_LABEL


def write_gidaris_pickles(
    directory, create_name_table=lambda id_by_label: {"catname2label": id_by_label}
):
    """Write a `gidaris_pickles` dataset, and return the images of each class.

    `create_name_table` converts a dict of class IDs by label to the pickle's class name entry.
    """

    def write_pickle(split_name, content):
        path = directory / f"miniImageNet_category_split_{split_name}.pickle"
        path.write_bytes(pickle.dumps(content))

    first_id = 0
    for split, labels in LABELS_BY_SPLIT.items():
        images = list_images(split)
        id_by_label = {label: first_id + index for index, label in enumerate(reversed(labels))}
        first_id += len(labels)
        content = {
            "data": np.stack([image.pixels for image in images]),
            "labels": [id_by_label[image.label] for image in images],
            **create_name_table(id_by_label),
        }
        if split == "train":
            write_pickle("train_phase_train", content)
            unused_content = content | {"data": np.stack([UNUSED_IMAGE] * len(images))}
            write_pickle("train_phase_val", unused_content)
            write_pickle("train_phase_test", unused_content)
        else:
            write_pickle(split, content)
    return IMAGES_BY_LABEL


def encode_png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def write_parquet_shards(directory, has_file_names=True, class_names=ALL_LABELS):
    """Write a `parquet` dataset. If `class_names` is None, the shards have no metadata."""
    # Sorting by the reversed file name spreads every class over all shards.
    images = sorted(list_images(*LABELS_BY_SPLIT), key=lambda image: image.file_name[::-1])
    images_by_shard = {
        "train-00000-of-00002": images[:13],
        "train-00001-of-00002": images[13:27],
        "validation-00000-of-00001": images[27:],
        "test-00000-of-00001": [
            SampleImage(label, "unused.png", UNUSED_IMAGE) for label in IMAGES_BY_LABEL
        ],
    }
    features = {"label": {"names": class_names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    (directory / "data").mkdir()
    for shard_name, shard_images in images_by_shard.items():
        image_column = [
            {"bytes": encode_png(image.pixels), "path": image.file_name if has_file_names else None}
            for image in shard_images
        ]
        label_column = [ALL_LABELS.index(image.label) for image in shard_images]
        table = pa.table(
            {"image": image_column, "label": label_column},
            metadata=metadata if class_names else None,
        )
        parquet.write_table(table, directory / f"data/{shard_name}.parquet", row_group_size=5)
    return IMAGES_BY_LABEL


def write_openmic_archives(directory):
    """Write two classes for each exhibition, each with the six crops of two photos."""
    exhibitions = [
        exhibition for exhibitions in EXHIBITIONS_BY_PART.values() for exhibition in exhibitions
    ]
    labels = [f"{exhibition}/{class_id}" for exhibition in exhibitions for class_id in (1, 2)]
    images_by_label = generate_images(labels, images_per_class=6)
    for exhibition in exhibitions:
        with h5py.File(directory / f"crops_{exhibition}.hd5", "w") as archive:
            class_images = [images_by_label[f"{exhibition}/{class_id}"] for class_id in (1, 2)]
            archive["data"] = np.concatenate(class_images)
            archive["label"] = np.repeat([1, 2], 6)[:, None]
    return images_by_label


def write_cub(directory):
    images_by_label = generate_images([f"00{number}.Bird" for number in range(1, 5)], 2)
    index_lines = []
    for label, images in images_by_label.items():
        for index, pixels in enumerate(images):
            write_image(directory / f"images/{label}/{index}.png", pixels)
            index_lines.append(f"{len(index_lines) + 1} {label}/{index}.png\n")
    (directory / "images.txt").write_text("".join(reversed(index_lines)))
    return images_by_label


SAMPLE_WRITERS = {
    "openmic": write_openmic_archives,
    "split_folders": write_split_directories,
    "csv": write_split_csvs,
    "ren_pickles": write_ren_pickles,
    "gidaris_pickles": write_gidaris_pickles,
    "parquet": write_parquet_shards,
    "labels_csv": write_labels_csv,
    "cub": write_cub,
    "class_folders": write_class_directories,
}


@pytest.fixture
def dataset_directory(tmp_path):
    """An empty directory for a dataset named `sample`."""
    directory = tmp_path / "sample"
    directory.mkdir()
    return directory


@pytest.fixture
def create_files(dataset_directory):
    """A function that creates empty files in `dataset_directory`, which suffice for a listing."""

    def create_empty_files(*relative_paths):
        for relative_path in relative_paths:
            (dataset_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (dataset_directory / relative_path).touch()

    return create_empty_files


@pytest.fixture
def store_path(tmp_path):
    """The path of the dataset's store, in a directory that does not exist yet."""
    return tmp_path / "results/sample/images.h5"


@pytest.fixture
def write_sample(dataset_directory):
    """A function that writes a format's sample to `dataset_directory` and returns its images."""

    def call_sample_writer(format_name, **options):
        if format_name not in SAMPLE_WRITERS:
            pytest.fail(f"The format {format_name} has no entry in SAMPLE_WRITERS in {__file__}.")
        return SAMPLE_WRITERS[format_name](dataset_directory, **options)

    return call_sample_writer


@pytest.fixture
def assert_ingest_stores_images(dataset_directory, store_path, monkeypatch):
    """A function that ingests `dataset_directory` and compares the store with a sample's images."""
    # Small batches make every archive span several reads.
    monkeypatch.setattr("salprep.datasets.openmic.ARCHIVE_BATCH_SIZE", 5)
    monkeypatch.setattr("salprep.datasets.pickles.ARCHIVE_BATCH_SIZE", 5)
    monkeypatch.setattr("salprep.datasets.parquet._BATCH_SIZE", 5)

    def assert_images(format_name, images_by_label):
        report_lines = ingest_dataset(dataset_directory, store_path, STORE_SIZE)
        assert report_lines[0] == f"Dataset format: {format_name}"
        with open_store(store_path) as store:
            assert store.attrs["form"] == format_name
            assert store.attrs["source_size"] == "24x20"
            class_names = list(store["classes"].asstr())
            assert sorted(class_names) == sorted(images_by_label)
            class_sizes = [len(images_by_label[label]) for label in class_names]
            assert np.array_equal(store["labels"], np.repeat(range(len(class_names)), class_sizes))
            expected_images = [
                Image.fromarray(pixels).resize((STORE_SIZE, STORE_SIZE), Image.Resampling.LANCZOS)
                for label in class_names
                for pixels in images_by_label[label]
            ]
            assert np.array_equal(store["images"], expected_images)

    return assert_images


@pytest.fixture
def assert_ingest_stores_mini_imagenet(assert_ingest_stores_images, store_path):
    """A function that ingests the sample, and checks its images, splits and class order."""

    def assert_mini_imagenet(format_name):
        assert_ingest_stores_images(format_name, IMAGES_BY_LABEL)
        with open_store(store_path) as store:
            assert list(store["classes"].asstr()) == list(IMAGES_BY_LABEL)
            assert list(store["splits"].asstr()) == ["train"] * 12 + ["val"] * 12 + ["test"] * 12
            assert list(store["photos"]) == list(range(36))

    return assert_mini_imagenet


@pytest.fixture
def assert_ingest_fails(dataset_directory, store_path):
    """A function that checks that ingest fails with `message_pattern` and writes no file."""

    def assert_failure(message_pattern):
        with pytest.raises(InputError, match=message_pattern):
            ingest_dataset(dataset_directory, store_path, STORE_SIZE)
        assert list(store_path.parent.glob("*")) == []

    return assert_failure
