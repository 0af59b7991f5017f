"""The outputs of one job, and the key that decides whether they are current.

The key is a hash of the stage's version, the job's settings and the content of the job's inputs.
The key is recorded in a hidden file beside the first output, and so moves with the results.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from salnet_train.artifacts.hashes import hash_input, hash_path, hash_store_splits
from salnet_train.runs.files import RECORD_FILE
from salprep.io.atomic import write_json
from salprep.io.hashing import hash_json
from salprep.runtime.stage_versions import STAGE_VERSIONS

# A user may edit the outputs of these stages. A modified output of any other stage is damaged.
_EDITABLE_STAGES = {"demo", "table", "sheet", "coverage", "backgrounds", "pairs"}
_SHARD_PATTERN = "shards/*_*of*.h5"


@dataclass(frozen=True)
class KeyRecord:
    """The content of an artifact's key file.

    Attributes:
        key: The key with which the outputs were built, or "" if the outputs must be rebuilt.
        training_key: For a run, the result of `Artifact.compute_training_key`.
        output_hashes: The hash of each output at the end of the job, by path.
    """

    key: str = ""
    training_key: str = ""
    output_hashes: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Artifact:
    """The outputs of one job, with everything that determines them.

    Attributes:
        stage: A key of `STAGE_VERSIONS`.
        inputs: The files and directories that the job reads.
        outputs: The files and directories that the job writes.
        settings: The job's JSON-serializable settings.
        splits: For a run, the splits that it is trained and validated on.
        saliency_store_path: For a shard, the path of the store into which it is merged.
        copy_paths: For a table, the path of a permanent copy of each of `outputs`.
    """

    stage: str
    inputs: list[Path]
    outputs: list[Path]
    settings: Any = None
    splits: list[str] = field(default_factory=list)
    saliency_store_path: str = ""
    copy_paths: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, fields_json: str, inputs: Iterable[str], outputs: Iterable[str]) -> Self:
        """Return the artifact of the job that reads `inputs` and writes `outputs`.

        `fields_json` is a JSON object with the artifact's remaining attributes.
        """
        # Shards are temporary, so they are not part of any key. The rule `crop` also lists the
        # inputs of its shards, and the key covers those inputs instead.
        input_paths = [path for path in map(Path, inputs) if not path.match(_SHARD_PATTERN)]
        return cls(inputs=input_paths, outputs=list(map(Path, outputs)), **json.loads(fields_json))

    @property
    def key_path(self) -> Path:
        """The path of the key file."""
        return self.outputs[0].with_name(f".{self.outputs[0].name}.key")

    @property
    def is_editable(self) -> bool:
        """Whether an output stays current after a user has edited it."""
        return self.stage in _EDITABLE_STAGES

    @property
    def is_run(self) -> bool:
        """Whether the outputs are the weights and the record of a training run."""
        return bool(self.splits)

    @property
    def is_shard(self) -> bool:
        """Whether the output is a temporary shard of a saliency store."""
        return bool(self.saliency_store_path)

    @property
    def has_outputs(self) -> bool:
        """Whether every output exists."""
        return all(path.exists() for path in self.outputs)

    def get_merged_artifact(self) -> Self:
        """Return the artifact of the saliency store into which this shard is merged."""
        outputs = [Path(self.saliency_store_path)]
        return replace(self, stage="crop", outputs=outputs, saliency_store_path="")

    def compute_key(self) -> str:
        """Return a hash of the stage's version, the settings and the inputs' current content."""
        input_hashes = [hash_input(path) for path in self.inputs]
        return hash_json([STAGE_VERSIONS[self.stage], self.settings, input_hashes])

    def compute_training_key(self) -> str:
        """Return the key of a run's weights, or "" if the artifact is not a run.

        Unlike `compute_key`, this key ignores the stores' rows outside `splits` and the parent
        runs' records, because neither affects the weights.
        """
        if not self.is_run:
            return ""
        input_hashes = [
            hash_store_splits(path, self.splits) if path.suffix == ".h5" else hash_path(path)
            for path in self.inputs
            if path.name != RECORD_FILE
        ]
        return hash_json([STAGE_VERSIONS[self.stage], self.settings, input_hashes])

    def read_record(self) -> KeyRecord:
        """Return the content of the key file, or an empty record if it is missing or corrupt."""
        try:
            return KeyRecord(**json.loads(self.key_path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return KeyRecord()

    def save_record(self, key: str, training_key: str) -> None:
        """Record that the existing outputs were built with `key` and `training_key`."""
        # The record also keeps the hashes of a table's copies that were made with other settings.
        output_hashes = self.read_record().output_hashes
        output_hashes.update((str(path), hash_path(path)) for path in self._list_written_paths())
        self._write_record(KeyRecord(key, training_key, output_hashes))

    def mark_current(self) -> None:
        """Accept the existing outputs as the result of the current settings and inputs."""
        if self.is_editable:
            # The output hashes are not updated, so that a user's edit is still backed up later.
            self._write_record(replace(self.read_record(), key=self.compute_key()))
        else:
            self.save_record(self.compute_key(), self.compute_training_key())

    def mark_stale(self) -> None:
        """Erase the recorded keys, so that the next job rebuilds the outputs."""
        self._write_record(KeyRecord(output_hashes=self.read_record().output_hashes))
        if self.is_shard:
            self.get_merged_artifact().mark_stale()

    def list_modified_outputs(self) -> list[Path]:
        """Return the existing outputs and copies whose content differs from the recorded hash.

        A file without a recorded hash counts as modified only if the artifact is editable.
        """
        recorded_hashes = self.read_record().output_hashes
        return [
            path
            for path in self._list_written_paths()
            if (self.is_editable or str(path) in recorded_hashes)
            and hash_path(path) not in (None, recorded_hashes.get(str(path)))
        ]

    def list_damaged_outputs(self) -> list[Path]:
        """Return the modified outputs, or an empty list if the artifact is editable."""
        return [] if self.is_editable else self.list_modified_outputs()

    def is_intact(self) -> bool:
        """Return whether every output exists and none is damaged."""
        return self.has_outputs and not self.list_damaged_outputs()

    def is_current(self) -> bool:
        """Return whether the outputs are intact, and were built with the current key."""
        return self.is_intact() and self.read_record().key == self.compute_key()

    def _list_written_paths(self) -> list[Path]:
        return [*self.outputs, *map(Path, self.copy_paths)]

    def _write_record(self, record: KeyRecord) -> None:
        write_json(self.key_path, asdict(record))
