"""The check that the stores which a workflow is about to build fit on the disk."""

import shutil
from pathlib import Path

from snakemake.dag import DAG

from salnet_train.plan.paths import RESULTS_DIRECTORY
from salprep.errors import InputError


def check_disk_space(dag: DAG) -> None:
    """Raise `InputError` if the scheduled jobs of `dag` would write more than the free disk space.

    A rule's parameter `store_bytes` gives the size of the store that the rule writes.
    """
    growth_bytes = 0
    # An old store stays on the disk until its replacement is complete.
    largest_replaced_bytes = 0
    for job in dag.needrun_jobs():
        store_bytes = job.params.get("store_bytes", 0)
        if not store_bytes:
            continue
        path = Path(job.output[0])
        existing_bytes = min(store_bytes, path.stat().st_size if path.exists() else 0)
        growth_bytes += store_bytes - existing_bytes
        if dag.reason(job).forced:  # A job that is only downstream of a stale one may do no work.
            largest_replaced_bytes = max(largest_replaced_bytes, existing_bytes)
    required_bytes = growth_bytes + largest_replaced_bytes
    free_bytes = shutil.disk_usage(RESULTS_DIRECTORY).free
    if required_bytes > free_bytes:
        raise InputError(
            f"The stores need {required_bytes / 1e6:,.0f} MB, but the disk of "
            f"{Path(RESULTS_DIRECTORY).resolve()} has {free_bytes / 1e6:,.0f} MB free. Free "
            "some space, lower the setting `size`, or choose another disk with --directory."
        )
