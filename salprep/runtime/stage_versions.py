"""The version of each stage's code.

Increment a stage's version when its output changes for any input. The version is part of the key
of the stage's outputs and checkpoints, so the workflow then rebuilds those outputs.
"""

STAGE_VERSIONS = {
    "demo": 1,
    "train_detector": 5,
    "ingest": 4,
    "detect": 4,
    "precomputed_maps": 1,  # This replaces "detect" for a detector that has the setting `maps`.
    "crop": 1,
    "dilate": 1,
    "composite": 1,
    "pretrain": 5,
    "train": 4,
    "evaluate": 7,
    "table": 6,
    "sheet": 1,
    "coverage": 1,
    "backgrounds": 1,
    "pairs": 1,
}
