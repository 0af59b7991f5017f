"""The backups that precede a job of the workflow."""

from pathlib import Path

import pytest

from salnet_train.artifacts.artifact import Artifact
from salnet_train.artifacts.backups import back_up_edited_outputs
from salprep.io.atomic import write_atomically
from salprep.io.overwrite import protect_outputs

RUN = Artifact("train", [], [Path("weights.safetensors"), Path("run.json")], splits=["train"])
IMAGE_STORE = Artifact("ingest", [], [Path("images.h5")])
TABLE = Artifact("table", [], [Path("table.csv")])

parametrize_report = pytest.mark.parametrize(
    ("artifact", "path"), [(RUN, Path("curve.csv")), (IMAGE_STORE, Path("images.skipped.csv"))]
)


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_as_command(path, text):
    """Write `text` to `path`, and record the file as a command's output."""
    with protect_outputs("command", [path], [], True), write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


def read_backups():
    return [path.read_text() for path in Path().glob("*.backup-*")]


@parametrize_report
def test_job_that_replaces_edited_report_keeps_backup(artifact, path):
    write_as_command(path, "original")
    path.write_text("edited")
    with back_up_edited_outputs(artifact):
        write_as_command(path, "new")
    assert read_backups() == ["edited"]


@parametrize_report
def test_job_that_replaces_unedited_report_keeps_no_backup(artifact, path):
    write_as_command(path, "original")
    with back_up_edited_outputs(artifact):
        write_as_command(path, "new")
    assert read_backups() == []


def test_job_that_replaces_edited_table_after_mark_current_keeps_backup():
    (path,) = TABLE.outputs
    path.write_text("original")
    TABLE.save_record("an outdated key", "")
    path.write_text("edited")
    TABLE.mark_current()
    assert TABLE.is_current()
    with back_up_edited_outputs(TABLE):
        path.write_text("new")
    assert read_backups() == ["edited"]
