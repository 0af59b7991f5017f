"""The locks of the workflow, on a file system that does not support `flock`."""

import errno
import subprocess
from unittest.mock import Mock

import pytest

from salnet_train.artifacts.locks import acquire_lock, check_no_live_process, write_owner
from salprep.errors import InputError


@pytest.fixture(autouse=True)
def _disable_flock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks")))


def test_acquire_lock_with_owner_on_this_host_raises_until_owner_exits():
    with acquire_lock("job") as lock_file:
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
            write_owner(lock_file, process.pid)
            with pytest.raises(InputError, match=f"as process {process.pid} on"):
                check_no_live_process()
            with pytest.raises(InputError, match="may still be running"), acquire_lock("job"):
                pass
        check_no_live_process()


def test_check_no_live_process_with_lock_of_other_host_raises_until_retried_job_ends(monkeypatch):
    with acquire_lock("job"):
        monkeypatch.setattr("socket.gethostname", lambda: "another-host")
        with pytest.raises(InputError, match=r"delete the directory .*locks\."):
            check_no_live_process()
        with acquire_lock("job"):
            pass
        monkeypatch.setattr("socket.gethostname", lambda: "a-third-host")
        check_no_live_process()
