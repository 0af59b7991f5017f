"""The result for one photo, which is one row of `labels.csv`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from salprep.io.csv_writer import write_csv

UNKNOWN_LABEL = "unknown"
AMBIGUITY_THRESHOLD = 0.5  # A photo is ambiguous if `two_fit` is at least this value.
SCORE_DECIMALS = 4


class ResultRow(NamedTuple):
    """The result for one photo. The fields are the columns of `labels.csv`.

    Attributes:
        path: The photo's path, absolute or relative to the working directory.
        label: The best class, or UNKNOWN_LABEL.
        score: The probability that `label` is correct. If `min_score` rejected the photo, this is
            the probability of the best class.
        runner_up: The second-best class, or the best class if `label` is UNKNOWN_LABEL.
        runner_up_score: The probability that `runner_up` is correct.
        none_fits: The probability that the photo belongs to no class.
        two_fit: A value from 0 to 1, which is high if the two best classes fit about equally.
        nearest_example: The name of the best class's most similar example, in the form
            `<class>/<name without a slash>`.
    """

    path: Path
    label: str
    score: float
    runner_up: str
    runner_up_score: float
    none_fits: float
    two_fit: float
    nearest_example: str

    @property
    def best_class(self) -> str:
        """The class that fits the photo best, even if `label` is UNKNOWN_LABEL."""
        return self.runner_up if self.label == UNKNOWN_LABEL else self.label

    @property
    def is_ambiguous(self) -> bool:
        """Whether the two best classes fit about equally."""
        return self.two_fit >= AMBIGUITY_THRESHOLD


def get_example_class(example_name: str) -> str:
    """Return the class in an `example_name` such as "robin/1.jpg", or "" if there is no slash."""
    return example_name.rpartition("/")[0]


def write_results(csv_path: Path, rows: Sequence[ResultRow]) -> None:
    """Write `rows` to `csv_path`, with the scores rounded to SCORE_DECIMALS.

    Raises:
        ValueError: A row's `nearest_example` does not belong to the row's best class.
            `read_corrections` would mistake such a row for an edited row.
    """
    for row in rows:
        if get_example_class(row.nearest_example) != row.best_class:
            raise ValueError(
                f"Expected nearest_example of {row.path} to have the form "
                f"'{row.best_class}/<name without a slash>', but got {row.nearest_example!r}."
            )
    write_csv(csv_path, [_format_row(row) for row in rows])


def _format_row(row: ResultRow) -> dict[str, str | float]:
    """Return the CSV value of each field of `row`, by column name."""
    return {
        column: str(value) if isinstance(value, str | Path) else _round_score(value)
        for column, value in row._asdict().items()
    }


def _round_score(score: float) -> float:
    return round(float(score), SCORE_DECIMALS)
