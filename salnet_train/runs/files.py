"""The files in a run directory, and the lookup of bundled runs. See docs/formats.md."""

from pathlib import Path

from salprep.errors import InputError

WEIGHTS_FILE = "weights.safetensors"
RECORD_FILE = "run.json"
CURVE_FILE = "curve.csv"
TENSORBOARD_DIRECTORY = "tensorboard"
DIVERGED_RUN_DIRECTORY = "before_nan"  # The subdirectory for a diverged run's best weights.

BUNDLED_DIRECTORY = Path(__file__).with_name("shipped")


def list_run_files(run_directory: Path) -> list[Path]:
    """Return the paths of the two files that make `run_directory` a finished run."""
    return [run_directory / WEIGHTS_FILE, run_directory / RECORD_FILE]


def list_bundled_runs() -> list[str]:
    """Return the names of the runs that are installed with the package, in sorted order."""
    return sorted(record.parent.name for record in BUNDLED_DIRECTORY.glob(f"*/{RECORD_FILE}"))


def resolve_run_directory(path: Path) -> Path:
    """Return `path` if it is a run directory, or else the directory of the bundled run `path`.

    Raises:
        InputError: If `path` is neither a run directory nor the name of a bundled run.
    """
    if (path / RECORD_FILE).exists():
        return path
    bundled_names = list_bundled_runs()
    if str(path) not in bundled_names:
        raise InputError(
            f"{path} has no {RECORD_FILE}, so it is not a run directory. It is not the name of a "
            f"bundled model either (available: {', '.join(bundled_names)})."
        )
    return BUNDLED_DIRECTORY / path
