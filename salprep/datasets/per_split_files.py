"""File lookup for the formats that have one file for each split."""

from dataclasses import dataclass
from pathlib import Path

from salprep.datasets.entries import SPLITS
from salprep.datasets.split_names import (
    ALTERNATIVE_SPLIT_NAMES,
    STANDARD_SPLIT_NAMES,
    select_split_paths,
)
from salprep.errors import InputError


@dataclass(frozen=True)
class PerSplitFiles:
    """The names of a format's train, val and test files. Matching ignores letter case.

    Attributes:
        name_template: The file name, with `{}` where the split's name goes.
        train_name: The name of the training split in `name_template`.
        advice: A sentence to append to the error message for a missing file.
    """

    name_template: str
    train_name: str = "train"
    advice: str = ""

    def matches_directory(self, directory: Path) -> bool:
        """Return whether `directory` contains the file of at least one split."""
        return bool(self.list_files(directory))

    def find_files(self, directory: Path) -> dict[str, Path]:
        """Return the file of each split in `directory`, by split name.

        Raises:
            InputError: If a split has no file, or more than one.
        """
        path_by_split: dict[str, Path] = {}
        for split, path in self.list_files(directory):
            if split in path_by_split:
                raise InputError(
                    f"{path_by_split[split]} and {path} both define the {split} split. Remove one."
                )
            path_by_split[split] = path
        missing_names = [
            self._format_file_name(split) for split in SPLITS if split not in path_by_split
        ]
        if missing_names:
            raise InputError(
                f"{directory} has no {' or '.join(missing_names)}. Expected one file for each of "
                f"the train, val and test splits. {self.advice}".strip()
            )
        return path_by_split

    def _format_file_name(self, split: str) -> str:
        """Return `name_template` filled in with `split`, or with `train_name` for "train"."""
        return self.name_template.format(self.train_name if split == "train" else split)

    def list_files(self, directory: Path) -> list[tuple[str, Path]]:
        """Return a (split, path) pair for each matching file in `directory`, sorted by path."""
        split_name_by_file_name = {
            self._format_file_name(split_name).lower(): split_name
            for split_name in (*STANDARD_SPLIT_NAMES, *ALTERNATIVE_SPLIT_NAMES)
        }
        paths = [
            path for path in directory.iterdir() if path.name.lower() in split_name_by_file_name
        ]
        return select_split_paths(
            sorted(paths), lambda path: split_name_by_file_name[path.name.lower()]
        )
