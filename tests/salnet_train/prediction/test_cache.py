"""The embedding cache's storage: its location, checksums, size limit and failures."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from salnet_train.prediction.cache import EmbeddingCache, get_cache_directory, open_cache
from salprep.errors import InputError

# Reads and writes 50 keys in a cache that holds about 20 entries, so that evictions are frequent.
WORKER_SCRIPT = """
import random, sys
from pathlib import Path
from salnet_train.prediction.cache import EmbeddingCache

cache = EmbeddingCache(Path(sys.argv[1]), 100_000)
print("ready", flush=True)
sys.stdin.read()
hit_count = 0
for index in random.choices(range(50), k=500):
    expected = bytes([index]) * 5000
    payload = cache.read_entry(str(index))
    assert payload in (None, expected)
    hit_count += payload is not None
    cache.write_entry(str(index), expected)
assert hit_count > 0
"""


def sum_file_sizes(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


@pytest.fixture
def cache(cache_directory):
    return EmbeddingCache(cache_directory, max_bytes=20_000)


@pytest.mark.parametrize(
    ("cache_home", "expected"),
    [("/scratch", "/scratch"), ("", "/home/ada/.cache"), ("relative", "/home/ada/.cache")],
)
def test_get_cache_directory_follows_xdg_specification(monkeypatch, cache_home, expected):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("XDG_CACHE_HOME", cache_home)
    assert str(get_cache_directory()) == f"{expected}/salnet/embeddings"


def test_write_entry_creates_directory_that_only_owner_can_read(cache, cache_directory):
    cache.write_entry("key", b"payload")
    assert cache_directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "corrupt_content",
    [lambda _: b"", lambda content: content[:-1], lambda content: content.replace(b"y", b"x")],
    ids=["empty", "truncated", "changed_byte"],
)
def test_read_entry_with_corrupt_file_returns_none(cache, cache_directory, corrupt_content):
    cache.write_entry("key", b"payload")
    assert cache.read_entry("key") == b"payload"
    path = cache_directory / "key"
    path.write_bytes(corrupt_content(path.read_bytes()))

    assert cache.read_entry("key") is None


def test_read_entry_with_file_of_another_key_returns_none(cache, cache_directory):
    cache.write_entry("first", b"payload")
    (cache_directory / "first").rename(cache_directory / "second")
    assert cache.read_entry("second") is None


def test_write_entry_beyond_size_limit_evicts_least_recently_used(cache, cache_directory):
    for index in range(30):
        cache.write_entry(str(index), bytes(996))  # With the checksum, an entry has 1,000 bytes.
        os.utime(cache_directory / str(index), (index, index))
        cache.read_entry("0")
        assert sum_file_sizes(cache_directory) <= 20_000

    assert {int(path.name) for path in cache_directory.iterdir()} == {0, *range(11, 30)}


def test_write_entry_on_nearly_full_disk_leaves_most_space_free(
    cache, cache_directory, monkeypatch
):
    def simulate_disk_usage(directory):
        return SimpleNamespace(free=8000 - sum_file_sizes(directory))

    monkeypatch.setattr(shutil, "disk_usage", simulate_disk_usage)
    for index in range(100):
        cache.write_entry(str(index), bytes(96))

    assert sum_file_sizes(cache_directory) == 2000


def test_cache_shared_by_two_processes_returns_only_correct_payloads(cache_directory):
    command = [sys.executable, "-c", WORKER_SCRIPT, cache_directory]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        workers = first, second
        assert [worker.stdout.readline() for worker in workers] == [b"ready\n"] * 2
        for worker in workers:
            worker.stdin.close()  # Starts the worker's loop.

        assert [(worker.stderr.read(), worker.wait()) for worker in workers] == [(b"", 0)] * 2


def test_open_cache_with_size_limit_of_zero_returns_none(monkeypatch):
    monkeypatch.setenv("SALNET_CACHE_MB", "0")
    assert open_cache() is None


def test_open_cache_with_size_limit_applies_it_in_megabytes(cache_directory, monkeypatch):
    monkeypatch.setenv("SALNET_CACHE_MB", "1")
    cache = open_cache()
    for index in range(30):
        cache.write_entry(str(index), bytes(49_996))

    assert sum_file_sizes(cache_directory) == 10**6


@pytest.mark.parametrize("size_limit", ["2GB", "-1"])
def test_open_cache_with_invalid_size_limit_raises_input_error(monkeypatch, size_limit):
    monkeypatch.setenv("SALNET_CACHE_MB", size_limit)
    with pytest.raises(InputError, match=f"SALNET_CACHE_MB .* but got '{size_limit}'"):
        open_cache()


def test_clear_cache_command_deletes_only_entries(run_salnet, cache_directory):
    open_cache().write_entry("key", bytes(300_000))
    unrelated_path = cache_directory.parent / "unrelated"
    unrelated_path.touch()

    assert run_salnet("clear-cache") == f"Deleted 0.3 MB from {cache_directory}.\n"
    assert not list(cache_directory.iterdir())
    assert unrelated_path.exists()


def test_clear_cache_command_without_cache_deletes_nothing(run_salnet):
    assert "Deleted 0.0 MB" in run_salnet("clear-cache")
