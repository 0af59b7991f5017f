"""The wrapper of every job of the workflow, which runs a command unless its outputs are current.

    python -m salnet_train.artifacts FIELDS_JSON --inputs PATH... --outputs PATH... -- COMMAND...

FIELDS_JSON holds the attributes of the job's `Artifact`, except for `inputs` and `outputs`.
"""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from salnet_train.artifacts.artifact import Artifact
from salnet_train.artifacts.backups import (
    back_up_edited_outputs,
    back_up_finished_curve,
    copy_atomically,
)
from salnet_train.artifacts.locks import acquire_lock, write_owner
from salprep.errors import run_command
from salprep.io.hashing import hash_json

_PARENT_POLL_SECONDS = 0.2


def _run_child_process(command: list[str], lock_file: TextIO, parent_id: int) -> None:
    """Run `command`, and exit if it fails. Kill the command if the parent, `parent_id`, ends first.

    The child inherits `lock_file`, so the lock is held even if only this wrapper is killed.
    """
    with subprocess.Popen(command, pass_fds=[lock_file.fileno()]) as process:
        write_owner(lock_file, process.pid)
        while process.returncode is None:
            if os.getppid() != parent_id:
                process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_PARENT_POLL_SECONDS)
    if process.returncode < 0:
        sys.exit(f"error: The job was ended by a signal: {signal.strsignal(-process.returncode)}.")
    if process.returncode:
        sys.exit(process.returncode)


def _build_artifact(
    artifact: Artifact, command: list[str], lock_file: TextIO, parent_id: int
) -> None:
    """Make `artifact` current, by running `command` unless the existing outputs can be reused.

    `lock_file` and `parent_id` are passed to `_run_child_process`.
    """
    if artifact.is_current():
        print(f"{artifact.outputs[0]} is up to date.")
        return
    if artifact.is_shard and artifact.get_merged_artifact().is_current():
        artifact.outputs[0].write_bytes(b"")  # Snakemake requires the output, but no job reads it.
        print(f"{artifact.saliency_store_path} is up to date.")
        return

    # The keys are computed first, so that an input that changes during the job stays detectable.
    key, training_key = artifact.compute_key(), artifact.compute_training_key()
    recorded_training_key = artifact.read_record().training_key
    if artifact.is_run and training_key == recorded_training_key and artifact.is_intact():
        from salnet_train.artifacts.run_records import update_run_record

        update_run_record(artifact)
        artifact.save_record(key, training_key)
        print(f"{artifact.outputs[0]} is up to date.")
        return

    with back_up_edited_outputs(artifact), back_up_finished_curve(artifact):
        if artifact.is_editable:
            # If the job is killed, its new output must not count as current under the old key.
            artifact.mark_stale()
        _run_child_process(command, lock_file, parent_id)
        for output_path, copy_path in zip(artifact.outputs, artifact.copy_paths, strict=False):
            copy_atomically(output_path, Path(copy_path))
        artifact.save_record(key, training_key)


def main() -> None:
    """Run the job that the command-line arguments describe."""
    parent_id = os.getppid()
    separator_index = sys.argv.index("--")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fields_json")
    parser.add_argument("--inputs", nargs="*")
    parser.add_argument("--outputs", nargs="+")
    arguments = parser.parse_args(sys.argv[1:separator_index])
    artifact = Artifact.parse(arguments.fields_json, arguments.inputs, arguments.outputs)
    with acquire_lock(f"job-{hash_json(arguments.outputs)}") as lock_file:
        _build_artifact(artifact, sys.argv[separator_index + 1 :], lock_file, parent_id)


if __name__ == "__main__":
    try:
        run_command(main)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
