"""The backups that precede a job: of edited outputs, and of a finished run's curve."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from salnet_train.artifacts.artifact import Artifact
from salnet_train.artifacts.hashes import hash_path
from salnet_train.runs.files import CURVE_FILE
from salprep.io.atomic import write_atomically
from salprep.io.hashing import hash_file
from salprep.io.output_record import OutputRecord


def copy_atomically(source_path: Path, destination_path: Path) -> None:
    """Copy the file `source_path`, so that `destination_path` is never incomplete."""
    with write_atomically(destination_path) as temporary_path:
        shutil.copyfile(source_path, temporary_path)


def _list_edited_reports(artifact: Artifact) -> list[Path]:
    """Return the training curve or the list of skipped images of `artifact`, if it was edited.

    These reports are not in `artifact.outputs`, because a job does not always write them. They are
    therefore compared with the hashes that the job's command recorded.
    """
    first_output = artifact.outputs[0]
    if artifact.is_run:
        path = first_output.with_name(CURVE_FILE)
    else:
        path = first_output.with_suffix(".skipped.csv")
    if not path.exists():
        return []
    recorded_hashes = {entry.content_hash for entry in OutputRecord(path.parent).get_entries(path)}
    return [] if hash_file(path) in recorded_hashes else [path]


@contextmanager
def back_up_edited_outputs(artifact: Artifact) -> Iterator[None]:
    """Copy each edited output of `artifact` to `<stem>.backup-<hash><suffix>`.

    After the `with` block, the backup of a replaced output is reported on stderr, and the backup
    of an unchanged output is deleted.
    """
    edited_paths = [] if artifact.is_shard else artifact.list_modified_outputs()
    edited_paths += _list_edited_reports(artifact)
    hashes_by_path = {path: hash_path(path) for path in edited_paths}
    backup_paths = {
        path: path.with_stem(f"{path.stem}.backup-{content_hash}")
        for path, content_hash in hashes_by_path.items()
    }
    for path, backup_path in backup_paths.items():
        if path.is_dir():
            shutil.copytree(path, backup_path, dirs_exist_ok=True)
        else:
            copy_atomically(path, backup_path)
    try:
        yield
    finally:
        for path, backup_path in backup_paths.items():
            if hash_path(path) != hashes_by_path[path]:
                print(
                    f"{path} was modified outside the workflow, or written by an earlier release. "
                    f"Its previous content is kept in {backup_path}.",
                    file=sys.stderr,
                )
            elif backup_path.is_dir():
                shutil.rmtree(backup_path)
            else:
                backup_path.unlink()


@contextmanager
def back_up_finished_curve(artifact: Artifact) -> Iterator[None]:
    """Keep the curve of a finished run as curve.finished.csv, until the `with` block succeeds.

    Training replaces curve.csv at its first step, long before it replaces the weights. Nothing is
    done if `artifact` is not a run.
    """
    if not artifact.is_run:
        yield
        return
    curve_path = artifact.outputs[0].with_name(CURVE_FILE)
    backup_path = curve_path.with_suffix(".finished.csv")
    # If the backup exists, an interrupted job has already replaced curve.csv.
    if artifact.has_outputs and curve_path.exists() and not backup_path.exists():
        copy_atomically(curve_path, backup_path)
    yield
    backup_path.unlink(missing_ok=True)
