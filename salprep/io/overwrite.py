"""The overwrite rule, which every command follows.

Without `--overwrite`, a command only replaces or deletes a file that the same command wrote and
that has not been edited since. A command declares its outputs with `protect_outputs`, and
`write_atomically` and `remove_output` then enforce the rule for the declared paths.
"""

import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from salprep.errors import InputError
from salprep.io.hashing import hash_file, hash_json
from salprep.io.output_paths import check_output_paths, format_reasons
from salprep.io.output_record import OutputRecord, RecordEntry

_TEMPORARY_NAME_PATTERN = re.compile(r"\.(?P<stem>.+)\.[0-9a-f]{8}\.partial(?P<suffix>\.[^.]+)?")

# The guards of the declared outputs. This is a global, because a context variable would not be
# visible in the worker threads that write saliency maps.
_guard_by_path: dict[Path, "OutputGuard"] = {}


class OutputGuard:
    """Enforces the overwrite rule for the output `path`.

    Args:
        path: The output file.
        record: The record in which the versions of `path` are stored.
        command: The name of the running command.
        settings_hash: The hash of the training settings that produce `path`, or "".
        overwrite: Whether any existing file may be replaced.
    """

    def __init__(
        self, path: Path, record: OutputRecord, command: str, settings_hash: str, overwrite: bool
    ) -> None:
        self._path = path
        self._record = record
        self._command = command
        self._settings_hash = settings_hash
        self._overwrite = overwrite
        self._initial_signature = _read_signature(path)

    def create_temporary_path(self) -> Path:
        """Return a unique hidden path beside the output, to write its new content to."""
        path = self._path
        return path.with_name(f".{path.stem}.{secrets.token_hex(4)}.partial{path.suffix}")

    def find_conflict(self) -> str | None:
        """Return the reason why the output must not be replaced, or None if it may be."""
        path, command = self._path, self._command
        if self._overwrite or not os.path.lexists(path):
            return None
        entries = [entry for entry in self._record.get_entries(path) if entry.command == command]
        if not entries or path.is_symlink():
            return f"is not recorded as an output of `{command}`"
        content_hash = hash_file(path)
        matching_entries = [entry for entry in entries if entry.content_hash == content_hash]
        if not matching_entries:
            return f"was changed after `{command}` wrote it"
        if all(entry.settings_hash != self._settings_hash for entry in matching_entries):
            return "is the result of a training run with other settings or inputs"
        return None

    def find_new_conflict(self) -> str | None:
        """Return `find_conflict()`, or None if the output is unchanged since the command began."""
        if _read_signature(self._path) == self._initial_signature or not self.find_conflict():
            return None
        self._record.load_entries()  # A concurrent process may have written and recorded the file.
        return self.find_conflict()

    def prepare_replacement(self, temporary_path: Path, fsync: bool) -> None:
        """Record the file `temporary_path` as the output's next version, before it is renamed.

        The previous version stays in the record. If the process is killed before or after the
        rename, the same command can therefore still replace the output.

        Args:
            temporary_path: The complete new content of the output.
            fsync: Whether to flush the record to disk.

        Raises:
            InputError: The output was created or edited while the command was running. The file
                `temporary_path` is then kept under a visible name, so that no work is lost.
        """
        path = self._path
        content_hash = hash_file(temporary_path)
        if self.find_new_conflict():
            fallback_path = temporary_path.replace(path.with_stem(f"{path.stem}.{content_hash}"))
            raise InputError(
                f"{path} changed while the command was running, so it was not replaced. The new "
                f"output is in {fallback_path}."
            )
        entry = RecordEntry(self._command, content_hash, self._settings_hash)
        self._record.add_entry(path, entry, fsync)


@contextmanager
def protect_outputs(
    command: str,
    output_paths: Sequence[Path],
    input_paths: Iterable[Path],
    overwrite: bool,
    *,
    record_directory: Path | None = None,
    settings_by_path: Mapping[Path, object] | None = None,
) -> Iterator[None]:
    """Check that `command` may replace `output_paths`, and guard them during the `with` block.

    Args:
        command: The command's name, such as "salprep crop".
        output_paths: Every file that the block may write or delete.
        input_paths: The files that the block reads.
        overwrite: Whether to also replace files that `command` did not write, or that were edited.
        record_directory: A directory that contains all `output_paths`, at any depth, and holds
            their record. By default, each output is recorded in its parent directory.
        settings_by_path: For each output that is the result of a training run, a JSON-serializable
            description of that run. A run with another description does not replace the output.

    Raises:
        InputError: An output must not be replaced. The message lists all conflicting outputs.
    """
    check_output_paths(output_paths, input_paths)
    settings_hashes = {path: hash_json(value) for path, value in (settings_by_path or {}).items()}
    record_by_directory: dict[Path, OutputRecord] = {}
    guard_by_path = {}
    for path in output_paths:
        directory = record_directory or path.parent
        if directory not in record_by_directory:
            record_by_directory[directory] = OutputRecord(directory)
        guard_by_path[path] = OutputGuard(
            path, record_by_directory[directory], command, settings_hashes.get(path, ""), overwrite
        )

    conflict_by_path = {
        path: conflict
        for path, guard in guard_by_path.items()
        if (conflict := guard.find_conflict())
    }
    if conflict_by_path:
        raise InputError(
            f"`{command}` would overwrite or delete these files. Choose another output path, or "
            f"pass --overwrite to replace them.{format_reasons(conflict_by_path)}"
        )

    _remove_temporary_files(set(output_paths))
    _guard_by_path.update(guard_by_path)
    try:
        yield
    finally:
        for path in guard_by_path:
            _guard_by_path.pop(path, None)


def get_output_guard(path: Path) -> OutputGuard | None:
    """Return the guard of `path`, or None if no active `protect_outputs` block declares `path`."""
    return _guard_by_path.get(path)


def remove_output(path: Path) -> None:
    """Delete the outdated output `path`, unless it was edited while the command was running."""
    guard = get_output_guard(path)
    if guard is None or not guard.find_new_conflict():
        path.unlink(missing_ok=True)


def _read_signature(path: Path) -> tuple[int, ...] | None:
    """Return file metadata that changes whenever `path` is edited, or None if `path` is missing."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remove_temporary_files(output_paths: set[Path]) -> None:
    """Delete the temporary files that an earlier command created for any of `output_paths`.

    A killed command leaves temporary files behind. If the earlier command is still running, the
    deletion makes that command fail instead of replacing the output.
    """
    for directory in {path.parent for path in output_paths}:
        for path in directory.glob(".*.partial*"):
            match = _TEMPORARY_NAME_PATTERN.fullmatch(path.name)
            if match and directory / (match["stem"] + (match["suffix"] or "")) in output_paths:
                with suppress(OSError):  # The file may belong to another user.
                    path.unlink()
