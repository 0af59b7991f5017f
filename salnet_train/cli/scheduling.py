"""The changes to Snakemake that make artifact keys decide what is rebuilt.

Snakemake has no option to ignore modification times. Its flag `update` keeps an output only by
copying it before each job, which is too slow for a store. `KeyScheduler.install` therefore replaces
some of Snakemake's methods. No other module patches Snakemake.
"""

import atexit
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.io import _IOFile
from snakemake.jobs import Job
from snakemake.logging import logger

from salnet_train.artifacts.adoption import can_adopt
from salnet_train.artifacts.artifact import Artifact
from salnet_train.artifacts.locks import acquire_lock, check_no_live_process
from salnet_train.cli.disk_space import check_disk_space

type Action = Callable[[], None]


async def _return_false(*arguments: object) -> bool:
    """Do nothing. This function replaces asynchronous methods, one of which is a predicate."""
    return False


def _replace_method(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    """Replace the method `name` of `owner`. Raise AttributeError if Snakemake has renamed it."""
    getattr(owner, name)
    setattr(owner, name, replacement)


class KeyScheduler:
    """Schedules the jobs whose artifacts are stale. Snakemake adds the jobs that depend on them."""

    def __init__(self, workflow: Any) -> None:
        """Create a scheduler for the Snakefile's global variable `workflow`."""
        self._workflow = workflow
        self._forced_artifacts: list[Artifact] = []
        self._open_locks = ExitStack()
        atexit.register(self._open_locks.close)

    def install(self, exit_on_input_error: Callable[[Action], Action]) -> None:
        """Replace Snakemake's methods.

        Args:
            exit_on_input_error: A decorator that reports an `InputError` and ends the workflow.
        """
        unlock_directory = self._workflow.unlock

        async def schedule_jobs(dag: DAG) -> None:
            # A cluster node only runs the job that the main process has chosen.
            if self._workflow.is_main_process:
                exit_on_input_error(self._schedule_stale_jobs)()

        def unlock_if_idle() -> None:
            exit_on_input_error(check_no_live_process)()
            unlock_directory()

        # Every stage replaces its outputs atomically, so an old output stays until a new one
        # exists, and a failed job leaves nothing to delete.
        _replace_method(Job, "remove_existing_output", _return_false)
        _replace_method(Job, "cleanup", _return_false)
        # Timestamps are neither compared nor updated. An update would invalidate a cached hash.
        _replace_method(_IOFile, "is_newer", _return_false)
        _replace_method(DAG, "check_output_mtime", _return_false)
        _replace_method(_IOFile, "touch", lambda *arguments: None)
        # Snakemake calls this method after it has built the DAG and before it selects the jobs.
        _replace_method(DAG, "check_incomplete", schedule_jobs)
        _replace_method(self._workflow, "unlock", unlock_if_idle)

    def prepare_execution(self) -> None:
        """Check the disk space, acquire a lock, and mark the outputs of forced jobs as stale.

        Raises:
            InputError: The stores that are to be built do not fit on the disk.
        """
        check_disk_space(self._workflow.dag)
        # Each workflow has its own lock, because workflows with disjoint outputs may run at once.
        self._open_locks.enter_context(acquire_lock(f"workflow-{os.getpid()}"))
        for artifact in self._forced_artifacts:
            artifact.mark_stale()

    def _schedule_stale_jobs(self) -> None:
        """Make Snakemake run each job of the DAG whose artifact is not current.

        With `--touch`, existing outputs are marked as current instead.
        """
        dag = self._workflow.dag
        # Snakemake applies --until and --omit-from later, but excluded jobs must keep their keys.
        dag.set_until_jobs()
        dag.delete_omitfrom_jobs()
        dag.cleanup()
        for job in dag.jobs:
            if not job.output:
                continue
            artifact = Artifact.parse(job.params.artifact, job.input, job.output)
            if self._workflow.touch:
                if artifact.has_outputs and all(map(Path.exists, artifact.inputs)):
                    artifact.mark_current()
            elif job.rule in dag.forcerules or not dag.forcefiles.isdisjoint(job.output):
                self._forced_artifacts.append(artifact)
            elif can_adopt(artifact):
                if not self._workflow.dryrun:
                    artifact.mark_current()
            elif artifact.is_shard:
                # Snakemake itself schedules a missing shard, if a job needs it.
                if artifact.has_outputs and not artifact.is_current():
                    dag.forcefiles.update(job.output)
            elif not artifact.is_current():
                dag.forcefiles.update(job.output)
                for path in artifact.list_damaged_outputs():
                    logger.warning(f"{path} has changed since it was built. It will be rebuilt.")
