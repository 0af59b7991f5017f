"""The `class_folders` format: <class>/<image>, with no predefined split."""

from pathlib import Path

from salprep.datasets.class_entries import iter_class_entries
from salprep.datasets.dataset_format import DatasetFormat
from salprep.datasets.entries import Entries


def _list_entries(directory: Path) -> Entries:
    """List the images at <class>/<image> in `directory`. The `split` of each entry is ""."""
    return Entries(iter_class_entries(directory, split="", path_prefix=""))


FORMAT = DatasetFormat(
    name="class_folders",
    matches_directory=lambda directory: True,
    list_entries=_list_entries,
    generates_split=True,
    has_external_labels=True,
    reads_all_subdirectories=True,
)
