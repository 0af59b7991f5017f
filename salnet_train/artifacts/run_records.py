"""The update of run.json after a store has changed only in splits that training does not read."""

from contextlib import ExitStack

from salnet_train.artifacts.artifact import Artifact
from salnet_train.data.metadata import read_store_metadata
from salnet_train.runs.files import RECORD_FILE
from salnet_train.runs.records import RunRecord, compute_run_family
from salprep.io.store import open_store


def update_run_record(artifact: Artifact) -> None:
    """Rewrite the run.json of `artifact` to match a new training run on the current inputs.

    Only the fields `store` and `family` change, because they depend on all splits. With an outdated
    `family`, a table would not average this run with later runs of other seeds.
    """
    with ExitStack() as stack:
        store, *dilated_stores = [
            stack.enter_context(open_store(path))
            for path in artifact.inputs
            if path.suffix == ".h5"
        ]
        metadata = read_store_metadata(store, dilated_stores)
    records_by_directory = {
        str(path.parent): RunRecord.read_file(path)
        for path in artifact.inputs
        if path.name == RECORD_FILE
    }
    parents = {
        role: records_by_directory[directory]
        for role, directory in artifact.settings["parents"].items()
    }
    _, record_path = artifact.outputs
    record = RunRecord.read_file(record_path)
    family = compute_run_family(record.settings, metadata, parents)
    record.model_copy(update={"store": metadata, "family": family}).write_file(record_path)
