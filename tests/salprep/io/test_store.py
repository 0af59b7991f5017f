"""Opening and creating HDF5 stores."""

import fcntl
import shutil

import h5py
import pytest

from salprep.errors import CorruptFileError, InputError
from salprep.io.store import open_store


@pytest.fixture
def store_path(store_directory, tmp_path):
    """A copy of a saliency store that the test may modify."""
    return shutil.copyfile(store_directory / "rbd.h5", tmp_path / "rbd.h5")


def truncate_file(path, remaining_fraction):
    content = path.read_bytes()
    path.write_bytes(content[: int(remaining_fraction * len(content))])


def test_open_store_with_unexpected_kind_raises_input_error(store_directory):
    with pytest.raises(InputError, match=r"kind 'saliency', but .* has kind 'images'"):
        open_store(store_directory / "images.h5", "saliency")


@pytest.mark.parametrize("remaining_fraction", [0, 0.01, 0.5, 0.999])
def test_open_store_with_truncated_file_raises_corrupt_file_error(store_path, remaining_fraction):
    truncate_file(store_path, remaining_fraction)
    with pytest.raises(CorruptFileError, match=r"rbd\.h5 is truncated or corrupt"):
        open_store(store_path)


def test_dilate_command_with_truncated_store_reports_it_and_writes_nothing(
    store_path, tmp_path, run_failing_salprep
):
    truncate_file(store_path, 0.5)
    stderr = run_failing_salprep("dilate", store_path, tmp_path / "dilated.h5", "--radius=0.1")
    assert "rbd.h5 is truncated or corrupt" in stderr
    assert not (tmp_path / "dilated.h5").exists()


def test_open_store_with_newer_format_version_asks_for_upgrade(store_path):
    with h5py.File(store_path, "r+") as store:
        store.attrs["format_version"] = 99
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        open_store(store_path)


def test_open_store_with_exclusively_locked_file_reads_it(store_path):
    with store_path.open() as file:
        # Any further attempt to lock the file now fails, as it does on some network file systems.
        fcntl.flock(file, fcntl.LOCK_EX)
        with open_store(store_path) as store:
            assert len(store["masks"]) == 240
