"""The paths of checkpoint files. This module does not import torch.

A job keeps its checkpoint beside its output. The file name contains a hash of everything that
determines the output, so a job never resumes from a checkpoint with other inputs.
"""

import glob
from pathlib import Path

from salprep.io.hashing import hash_json

HASH_PATTERN = "[0-9a-f]" * 16


def get_checkpoint_path(output_path: Path, cache_key: object) -> Path:
    """Return the checkpoint path for `output_path` and a JSON-serializable `cache_key`.

    `cache_key` must include the stage's entry in `STAGE_VERSIONS`, so that a job never resumes
    from a checkpoint that another version of the code wrote.
    """
    return output_path.with_name(
        f"{_get_name_prefix(output_path)}.{hash_json(cache_key)}.checkpoint"
    )


def list_checkpoints(output_path: Path) -> list[Path]:
    """Return the checkpoints that exist for `output_path`, whatever their cache keys."""
    pattern = f"{glob.escape(_get_name_prefix(output_path))}.{HASH_PATTERN}.checkpoint"
    return sorted(output_path.parent.glob(pattern))


def remove_checkpoints(output_path: Path, exclude: Path | None = None) -> None:
    """Delete every checkpoint of `output_path` except the file `exclude`."""
    for path in list_checkpoints(output_path):
        if path != exclude:
            path.unlink(missing_ok=True)


def _get_name_prefix(output_path: Path) -> str:
    """Return the start of the checkpoints' names: "mnl" for mnl.safetensors, "mnl.h5" for mnl.h5.

    Only ".safetensors" is removed, so that outputs with the same stem have distinct prefixes.
    """
    return output_path.name.removesuffix(".safetensors")
