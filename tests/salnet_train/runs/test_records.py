"""Reading and writing the JSON records of runs and evaluations."""

import json
import re
from pathlib import Path
from zipfile import ZipFile

import pytest

from salnet_train.config.run import EpisodicRunConfig, PretrainingRunConfig
from salnet_train.runs.files import BUNDLED_DIRECTORY
from salnet_train.runs.records import EvaluationRecord, RunRecord
from salprep.errors import CorruptFileError, InputError
from salprep.runtime.settings import merge_settings

V1_ARCHIVE_PATH = Path(__file__).parents[2] / "formats" / "v1.zip"


def extract_v1_record(member_name, output_directory):
    with ZipFile(V1_ARCHIVE_PATH) as archive:
        return Path(archive.extract(member_name, output_directory))


def read_canonical_json(path):
    """Return the JSON in `path` with sorted keys. As text, 1 differs from 1.0 and from true."""
    return json.dumps(json.loads(path.read_bytes()), sort_keys=True, indent=1)


@pytest.mark.parametrize(
    ("member_name", "record_class"),
    [
        ("start/run.json", RunRecord),
        ("run/run.json", RunRecord),
        ("run/test.json", EvaluationRecord),
    ],
)
def test_write_file_after_reading_v1_record_preserves_content(tmp_path, member_name, record_class):
    path = extract_v1_record(member_name, tmp_path)
    record_class.read_file(path).write_file(tmp_path / "copy.json")
    assert read_canonical_json(tmp_path / "copy.json") == read_canonical_json(path)


def test_write_file_after_reading_bundled_record_preserves_content(tmp_path):
    path = BUNDLED_DIRECTORY / "mini" / "run.json"
    RunRecord.read_file(path).write_file(tmp_path / "copy.json")
    assert read_canonical_json(tmp_path / "copy.json") == read_canonical_json(path)


@pytest.mark.parametrize(
    ("member_name", "expected_class"),
    [("start/run.json", PretrainingRunConfig), ("run/run.json", EpisodicRunConfig)],
)
def test_read_file_selects_settings_class_by_content(tmp_path, member_name, expected_class):
    record = RunRecord.read_file(extract_v1_record(member_name, tmp_path))
    assert type(record.settings) is expected_class


@pytest.mark.parametrize(
    ("member_name", "overrides", "expected_key_path"),
    [
        ("run/run.json", {"classes": None}, "classes"),
        ("run/run.json", {"store": {"size": "large"}}, "store.size"),
        ("run/run.json", {"settings": 3}, "settings"),
        ("run/run.json", {"settings": {"way": 1}}, "settings.way"),
        ("start/run.json", {"settings": {"pretraining": {"rate": 0}}}, "settings.pretraining.rate"),
    ],
)
def test_read_file_with_invalid_value_reports_file_and_only_that_key(
    tmp_path, member_name, overrides, expected_key_path
):
    path = extract_v1_record(member_name, tmp_path)
    path.write_text(json.dumps(merge_settings(json.loads(path.read_text()), overrides)))

    with pytest.raises(CorruptFileError) as error_info:
        RunRecord.read_file(path)

    heading, *details = str(error_info.value).splitlines()
    assert heading == f"{path} is not a valid run record:"
    assert [line.partition(":")[0].strip() for line in details] == [expected_key_path]


def test_read_file_with_missing_key_reports_that_key(tmp_path):
    path = extract_v1_record("run/test.json", tmp_path)
    content = json.loads(path.read_text())
    del content["row"]["accuracy"]
    path.write_text(json.dumps(content))

    with pytest.raises(CorruptFileError, match=r"row\.accuracy: Field required"):
        EvaluationRecord.read_file(path)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b'{"format_version": 1, "ki', "is truncated or corrupt"),
        (b"\x89HDF\r\n", "is truncated or corrupt"),
        (b"{}", "was not written by SalNet"),
        (b"null", "is not a valid run record"),
        (b'{"format_version": 1}', "is not a valid run record"),
        (b'{"format_version": "one", "kind": "run"}', "is not a valid run record"),
        (b'{"format_version": 1, "kind": "evaluation"}', "has kind 'evaluation'"),
    ],
)
def test_read_file_with_invalid_header_raises_input_error(tmp_path, content, expected_message):
    path = tmp_path / "run.json"
    path.write_bytes(content)
    with pytest.raises(InputError, match=re.escape(f"{path} {expected_message}")):
        RunRecord.read_file(path)
