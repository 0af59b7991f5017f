"""The hidden file that records which command wrote each output in a directory."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

RECORD_NAME = ".salnet-outputs"


class RecordEntry(NamedTuple):
    """One version of an output file."""

    command: str  # The command that wrote the file, such as "salprep detect".
    content_hash: str
    settings_hash: str  # Empty, unless the file is the result of a training run.


class OutputRecord:
    """The record of the outputs under `directory`.

    Each line of the record file is a JSON array with an output's relative path and the fields of
    a `RecordEntry`. Lines are only ever appended, so processes can share the file without a lock.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._path = directory / RECORD_NAME
        self._entries_by_name: defaultdict[str, list[RecordEntry]] = defaultdict(list)
        self.load_entries()

    def load_entries(self) -> None:
        """Read the record file. A missing or unreadable file has no entries."""
        entries_by_name = defaultdict(list)
        with suppress(OSError), self._path.open("rb") as file:
            for line in filter(bytes.strip, file):
                # A killed process or a full disk can leave an incomplete line.
                with suppress(ValueError, TypeError):
                    name, *fields = json.loads(line)
                    entries_by_name[name].append(RecordEntry(*fields))
        self._entries_by_name = entries_by_name

    def get_entries(self, path: Path) -> list[RecordEntry]:
        """Return every recorded version of the output `path`, oldest first."""
        return self._entries_by_name.get(self._get_name(path), [])

    def add_entry(self, path: Path, entry: RecordEntry, fsync: bool) -> None:
        """Record `entry` as a version of the output `path`. With `fsync`, flush it to disk."""
        if entry in self.get_entries(path):
            return
        name = self._get_name(path)
        self._entries_by_name[name].append(entry)
        # In a shared directory, the record file may belong to another user. The output then stays
        # unrecorded, which only means that replacing it requires --overwrite.
        with suppress(PermissionError), self._path.open("ab") as file:
            # The leading newline separates this entry from any incomplete line before it.
            file.write(b"\n" + json.dumps([name, *entry]).encode())
            if fsync:
                file.flush()
                os.fsync(file)

    def _get_name(self, path: Path) -> str:
        """Return the output `path`, which must start with `self.directory`, as a relative path."""
        # Path.relative_to is about ten times slower, and a command can have 100,000 outputs.
        return "/".join(path.parts[len(self.directory.parts) :])
