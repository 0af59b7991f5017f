"""The keys that decide whether a job's outputs are current, and the execution of a job.

Every job of the workflow imports this package, so its modules import h5py and pydantic only in the
functions that need them, and never import torch.
"""

from pathlib import Path

# This directory holds only caches and locks, so deleting it makes no output stale.
STATE_DIRECTORY = Path(".snakemake/salnet")
HASH_CACHE_DIRECTORY = STATE_DIRECTORY / "hashes"
