"""The columns of a result table that decide how its rows are compared and plotted."""

from typing import Literal

# Rows can be compared if they have equal values in all of these columns.
TASK_COLUMNS = ("dataset", "split", "part", "way", "shot", "query_backgrounds")
# These columns distinguish the rows of one task, and each combination is one series in a plot.
SERIES_COLUMNS = (
    "method",
    "backbone",
    "detector",
    "size",
    "framing",
    "train_dataset",
    "recipe",
    "protocol",
)

Axis = Literal[
    "dataset",
    "way",
    "shot",
    "size",
    "framing",
    "method",
    "backbone",
    "detector",
    "alpha",
    "beta",
    "tau",
]

# "object" crops each photo around its salient object before the photo is resized.
Framing = Literal["whole", "object"]
DEFAULT_FRAMING: Framing = "whole"
# "shifted" pastes the object of each query image onto the background of another class.
QueryBackgrounds = Literal["original", "shifted"]
DEFAULT_QUERY_BACKGROUNDS: QueryBackgrounds = "original"

NO_DETECTOR = "none"  # The `detector` of a method that uses whole images.
NOT_RECORDED = "unknown"  # The value of a column whose data is missing from a JSON record.
