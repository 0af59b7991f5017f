"""Hashes of many files, and their cache."""

import os
import shutil

import pytest

from salprep.io import content_hashes
from salprep.io.content_hashes import hash_files


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "files").mkdir()
    for name in "a", "b":
        (tmp_path / "files" / name).write_text(f"content {name}")
    return tmp_path / "files"


def hash_directory(directory):
    names = sorted(path.name for path in directory.iterdir())
    return hash_files(directory, names, directory.parent / "cache")


def overwrite_preserving_size_and_timestamps(path):
    status = path.stat()
    path.write_text("content z")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "edit_file",
    [
        overwrite_preserving_size_and_timestamps,
        lambda path: path.rename(path.with_name("aa")),
        lambda path: path.unlink(),
        lambda path: path.with_name("c").symlink_to("missing"),
    ],
    ids=["overwrite", "rename", "remove", "add_broken_link"],
)
def test_hash_files_after_edit_returns_different_hash(directory, edit_file):
    original_hash = hash_directory(directory)
    edit_file(directory / "a")
    assert hash_directory(directory) != original_hash


def test_hash_files_of_copy_with_new_timestamps_returns_same_hash(directory, tmp_path):
    copy_directory = shutil.copytree(directory, tmp_path / "copy")
    os.utime(copy_directory / "a", (1, 1))
    assert hash_directory(copy_directory) == hash_directory(directory)


def test_hash_files_with_unchanged_files_reads_no_file(directory, monkeypatch):
    expected_hash = hash_directory(directory)
    monkeypatch.delattr(content_hashes, "hash_file")  # Reading any file now fails.
    assert hash_directory(directory) == expected_hash


def test_hash_files_with_truncated_cache_entry_returns_same_hash(directory, tmp_path):
    expected_hash = hash_directory(directory)
    (entry_path,) = (tmp_path / "cache").iterdir()
    os.truncate(entry_path, 5)
    assert hash_directory(directory) == expected_hash
