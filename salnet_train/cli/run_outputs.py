"""The outputs of a command that creates a run, for the overwrite rule."""

from contextlib import AbstractContextManager
from pathlib import Path

from salnet_train.runs.files import (
    CURVE_FILE,
    DIVERGED_RUN_DIRECTORY,
    TENSORBOARD_DIRECTORY,
    list_run_files,
)
from salprep.io.output_paths import get_relative_paths
from salprep.io.output_record import OutputRecord
from salprep.io.overwrite import protect_outputs


def protect_run(
    command: str, run_directory: Path, input_paths: list[Path], settings: object, overwrite: bool
) -> AbstractContextManager[None]:
    """Return the `protect_outputs` context of a `command` that writes `run_directory`.

    Without `overwrite`, a finished run is only replaced if it was created with the same
    JSON-serializable `settings` and the same `input_paths`. An unfinished run can be restarted
    with any settings.
    """
    run_files = list_run_files(run_directory)
    curve_path = run_directory / CURVE_FILE
    output_paths = [*run_files, curve_path, *list_run_files(run_directory / DIVERGED_RUN_DIRECTORY)]
    # Training deletes all TensorBoard event files, and `OutputRecord` does not list them. Training
    # writes the curve first, so event files without a recorded curve belong to another program.
    if not OutputRecord(run_directory).get_entries(curve_path):
        output_paths += sorted(
            (run_directory / TENSORBOARD_DIRECTORY).glob("events.out.tfevents.*")
        )
    run_description = [settings, get_relative_paths(input_paths, run_directory)]
    return protect_outputs(
        command,
        output_paths,
        input_paths,
        overwrite,
        record_directory=run_directory,
        settings_by_path=dict.fromkeys(run_files, run_description),
    )
