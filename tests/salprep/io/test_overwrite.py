"""The overwrite rule, applied to single files. tests/test_overwrite_rule.py covers the commands."""

import os
import shutil
from pathlib import Path

import pytest

from salprep.errors import InputError
from salprep.io.atomic import write_atomically
from salprep.io.output_record import RECORD_NAME
from salprep.io.overwrite import protect_outputs, remove_output

COMMAND = "salnet table"


def write_text(path, text):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


def write_output(path, text, command=COMMAND, input_paths=(), overwrite=False):
    """Write `text` to `path` as `command` would."""
    with protect_outputs(command, [path], input_paths, overwrite):
        write_text(path, text)


@pytest.fixture
def output_path(tmp_path):
    """A file with the content "first", which COMMAND wrote."""
    path = tmp_path / "project/table.csv"
    write_output(path, "first")
    return path


def test_output_with_changed_timestamp_is_replaced(output_path):
    os.utime(output_path, (0, 0))
    write_output(output_path, "second")
    assert output_path.read_text() == "second"


def test_output_in_copied_directory_is_replaced(output_path, tmp_path):
    shutil.copytree(output_path.parent, tmp_path / "copy", copy_function=shutil.copyfile)
    write_output(tmp_path / "copy/table.csv", "second")
    assert (tmp_path / "copy/table.csv").read_text() == "second"


def test_edited_output_with_unchanged_size_and_timestamp_is_refused(output_path):
    status = output_path.stat()
    output_path.write_text("FIRST")
    os.utime(output_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(InputError, match=f"table.csv was changed after `{COMMAND}` wrote it"):
        write_output(output_path, "second")
    assert output_path.read_text() == "FIRST"


def test_output_of_other_command_is_refused(output_path):
    with pytest.raises(InputError, match="is not recorded as an output of `salnet predict`"):
        write_output(output_path, "second", command="salnet predict")
    assert output_path.read_text() == "first"


def test_renamed_output_is_refused(output_path):
    backup_path = output_path.rename(output_path.with_name("backup.csv"))
    with pytest.raises(InputError, match=r"backup\.csv is not recorded"):
        write_output(backup_path, "second")


def test_broken_symbolic_link_is_refused(output_path):
    output_path.unlink()
    output_path.symlink_to("unmounted/table.csv")
    with pytest.raises(InputError, match="is not recorded"):
        write_output(output_path, "second")
    assert output_path.is_symlink()


def test_file_written_with_overwrite_is_then_replaced_without_overwrite(output_path):
    output_path.write_text("edited")
    write_output(output_path, "second", overwrite=True)
    write_output(output_path, "third")
    assert output_path.read_text() == "third"


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
def test_output_linked_to_input_is_refused_even_with_overwrite(output_path, tmp_path, create_link):
    create_link(tmp_path / "link.csv", output_path)
    with pytest.raises(InputError, match=r"is also an input, under the name .*link\.csv"):
        write_output(output_path, "second", input_paths=[tmp_path / "link.csv"], overwrite=True)
    assert output_path.read_text() == "first"


@pytest.mark.parametrize("create_file", [os.mkfifo, os.mkdir])
def test_output_that_is_not_regular_file_is_refused_even_with_overwrite(tmp_path, create_file):
    create_file(tmp_path / "table.csv")
    with pytest.raises(InputError, match="is not a regular file"):
        write_output(tmp_path / "table.csv", "first", overwrite=True)


def test_two_outputs_with_same_path_are_refused(output_path):
    with (
        pytest.raises(InputError, match="is the path of two different outputs"),
        protect_outputs(COMMAND, [output_path, output_path], [], overwrite=True),
    ):
        pytest.fail("The block must not run.")


def test_error_for_many_conflicts_lists_first_ten_and_gives_count(tmp_path):
    paths = [tmp_path / f"{index:02}.png" for index in range(25)]
    for path in paths:
        path.touch()
    with (
        pytest.raises(InputError, match=r"(?s)00\.png.*09\.png[^/]*and 15 more \(25 files"),
        protect_outputs(COMMAND, paths, [], overwrite=False),
    ):
        pytest.fail("The block must not run.")


def test_output_edited_during_command_is_kept_beside_new_output(output_path):
    with protect_outputs(COMMAND, [output_path], [], overwrite=False):
        output_path.write_text("edited")
        with pytest.raises(InputError, match="changed while the command") as error_info:
            write_text(output_path, "second")

    (fallback_path,) = output_path.parent.glob("table.*.csv")
    assert str(fallback_path) in str(error_info.value)
    assert (output_path.read_text(), fallback_path.read_text()) == ("edited", "second")


def test_remove_output_keeps_file_edited_during_command(output_path):
    with protect_outputs(COMMAND, [output_path], [], overwrite=False):
        output_path.write_text("edited")
        remove_output(output_path)
    assert output_path.read_text() == "edited"


@pytest.mark.parametrize("is_after_rename", [False, True])
def test_command_interrupted_at_rename_can_be_repeated(output_path, monkeypatch, is_after_rename):
    replace_file = Path.replace

    def interrupt_rename(source, destination):
        if is_after_rename:
            replace_file(source, destination)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt_rename)
        with pytest.raises(KeyboardInterrupt):
            write_output(output_path, "second")
    write_output(output_path, "third")
    assert output_path.read_text() == "third"


def test_record_with_incomplete_line_keeps_earlier_and_later_entries(output_path):
    with (output_path.parent / RECORD_NAME).open("ab") as file:
        file.write(b'\n["table.csv", "saln\xff')
    write_output(output_path, "second")
    write_output(output_path, "third")
    assert output_path.read_text() == "third"


def test_record_does_not_grow_when_same_content_is_written_again(output_path):
    expected_content = (output_path.parent / RECORD_NAME).read_bytes()
    write_output(output_path, "first")
    assert (output_path.parent / RECORD_NAME).read_bytes() == expected_content


def test_concurrent_command_with_same_output_fails_instead_of_corrupting_output(output_path):
    def write_around_other_command():
        with write_atomically(output_path) as temporary_path, temporary_path.open("w") as file:
            write_output(output_path, "later command")
            file.write("earlier")

    with (
        protect_outputs(COMMAND, [output_path], [], overwrite=False),
        pytest.raises(InputError, match="another command that has the same output"),
    ):
        write_around_other_command()
    assert output_path.read_text() == "later command"


def test_command_deletes_only_temporary_files_of_its_own_outputs(output_path):
    for name in ".table.0123abcd.partial.csv", ".other.0123abcd.partial.csv":
        output_path.with_name(name).touch()
    write_output(output_path, "second")
    remaining_names = [path.name for path in output_path.parent.glob("*partial*")]
    assert remaining_names == [".other.0123abcd.partial.csv"]
