"""File locks that identify the live processes of the workflow in the working directory.

The operating system releases a lock when its processes end, even if they are killed. Some network
file systems do not support locks. On those, SalNet checks the process ID in the lock file instead.
"""

import fcntl
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from salnet_train.artifacts import STATE_DIRECTORY
from salprep.errors import InputError

_LOCKS_DIRECTORY = STATE_DIRECTORY / "locks"
_OWNER_PATTERN = re.compile(r"process (?P<process_id>\d+) on (?P<host>.+)")


@contextmanager
def acquire_lock(name: str) -> Iterator[TextIO]:
    """Hold the lock called `name` in the `with` block, and yield the lock file.

    Raises:
        InputError: Another process holds the lock.
    """
    _LOCKS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    # A cluster may retry a killed job on another host, so an owner on another host is ignored.
    with _open_locked(_LOCKS_DIRECTORY / name, check_other_hosts=False) as lock_file:
        write_owner(lock_file, os.getpid())
        try:
            yield lock_file
        finally:
            lock_file.truncate(0)


def write_owner(lock_file: TextIO, process_id: int) -> None:
    """Record `process_id` and the host name as the owner of `lock_file`."""
    lock_file.truncate(0)
    lock_file.write(f"process {process_id} on {socket.gethostname()}")
    lock_file.flush()


def check_no_live_process() -> None:
    """Raise `InputError` with the process ID if a workflow or one of its jobs is running."""
    # The reverse order checks "workflow-*" before "job-*", so a live workflow is named first.
    for path in sorted(_LOCKS_DIRECTORY.glob("*"), reverse=True):
        with _open_locked(path, check_other_hosts=True):
            pass


@contextmanager
def _open_locked(path: Path, check_other_hosts: bool) -> Iterator[TextIO]:
    """Open and lock `path`, or raise `InputError` if another process holds the lock.

    `check_other_hosts` is passed to `_check_owner_has_ended`.
    """
    with path.open("a+") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"The workflow in {Path.cwd()} is still running, as {path.read_text()}. Wait for "
                "that process to finish or stop it, and then repeat this command."
            ) from None
        except OSError:  # The file system does not support locks.
            _check_owner_has_ended(path, check_other_hosts)
        yield lock_file


def _check_owner_has_ended(path: Path, check_other_hosts: bool) -> None:
    """Raise `InputError` if the recorded owner of the lock file `path` may still be running.

    A process on another host cannot be inspected. It counts as running if `check_other_hosts`.
    """
    owner = _OWNER_PATTERN.fullmatch(path.read_text())
    if not owner:
        return
    if owner["host"] == socket.gethostname():
        may_be_running = _is_other_live_process(int(owner["process_id"]))
    else:
        may_be_running = check_other_hosts
    if may_be_running:
        raise InputError(
            f"The workflow in {Path.cwd()} may still be running, as {owner[0]}. Wait for that "
            "process to finish or stop it, and then repeat this command. If the workflow and all "
            f"its jobs have ended, delete the directory {path.parent.absolute()}."
        )


def _is_other_live_process(process_id: int) -> bool:
    """Return whether `process_id` belongs to a process on this host, other than this process."""
    try:
        os.kill(process_id, 0)  # The signal 0 only checks that the process exists.
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # The process belongs to another user.
    return process_id != os.getpid()
