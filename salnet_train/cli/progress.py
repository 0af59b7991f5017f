"""The terminal output of a workflow: a line when each job starts and ends, and then the results.

The Snakefile attaches `ProgressFilter` to Snakemake's terminal handler only, so the log file in
.snakemake/log still receives every record. Snakemake's `--quiet` would filter that file too.
"""

import json
import logging
import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent

from salnet_train.reports.terminal import format_results_table

_TERMINAL_HANDLER_NAME = "DefaultStreamHandler"
_UP_TO_DATE_MESSAGE = "Nothing to be done"
_AGGREGATE_RULE = "all"  # This rule only lists targets, so it does not count as a job.
_HIDDEN_EVENTS = (
    LogEvent.GROUP_INFO,
    LogEvent.JOB_STARTED,
    LogEvent.PROGRESS,
    LogEvent.RESOURCES_INFO,
)
# These routine messages have no event type. Any other message is shown.
_HIDDEN_MESSAGE_PREFIXES = (
    "Building DAG of jobs",
    "Using shell",
    "Select jobs to execute",
    "Removing temporary output",
    "Shutting down",
    "Exiting because a job execution failed",
    # This repeats a failed job's shell command. A job error that names its log follows.
    "RuleException:\nCalledProcessError",
)
# The template of a job's description, by rule name. The fields are the rule's wildcards.
_JOB_DESCRIPTIONS = {
    "demo": "generate the demo dataset",
    "train_detector": "train the detector {training}",
    "ingest": "ingest {dataset}{variant_directory}",
    "detect": "detect {detector} on {dataset}{variant_directory}",
    "crop": "crop {dataset}{variant_directory} with {detector}",
    "dilate": "dilate {detector} by {radius} on {dataset}{variant_directory}",
    "composite": "paste the objects of {dataset}{variant_directory} onto other backgrounds",
    "pretrain": "pretrain {run}",
    "train": "train {run}",
    "evaluate": "evaluate {run}",
    "experiment": "tabulate {experiment} on {dataset}",
    "two_detectors": "tabulate {detector} vs {other_detector} on {dataset}",
    "format_experiment": "write {dataset}_{experiment}.{suffix}",
    "format_two_detectors": "write {dataset}_{detector}_vs_{other_detector}.{suffix}",
    "sheet": "plot the mask sheet of {dataset}",
    "composite_sheet": "plot the composites of {dataset}",
    "pairs": "plot the hallucinated pairs of {dataset}",
    "coverage": "measure the mask coverage of {dataset}",
    "backgrounds": "plot the backgrounds of {dataset}",
}


@dataclass(frozen=True)
class _StartedJob:
    """A job's position in the start order, its description and its `time.monotonic()` at start."""

    number: int
    description: str
    start_time: float


def describe_job(rule_name: str, wildcards: dict[str, str]) -> str:
    """Return a phrase such as "detect rbd on demo" for the job of `rule_name` with `wildcards`."""
    description = _JOB_DESCRIPTIONS.get(rule_name, rule_name).format(**wildcards)
    shard_count = int(wildcards.get("shards", 1))
    if shard_count > 1:
        description += f", shard {int(wildcards['shard']) + 1} of {shard_count}"
    return description


def _create_record(message: str, level_name: str = "") -> logging.LogRecord:
    """Return a log record for `message`. Snakemake colours the line only if `level_name` is set."""
    return logging.makeLogRecord({"msg": message, "levelname": level_name})


class ProgressFilter(logging.Filter):
    """Replaces Snakemake's job details with one line for each start, end and failure of a job.

    Commands that execute no jobs are unaffected, such as `--dag`, `--report` and `--unlock`.
    """

    def __init__(self, workflow: Any) -> None:
        """Create a filter for `workflow`, which is the Snakefile's global variable `workflow`."""
        super().__init__()
        self._workflow = workflow
        self._is_executing = False
        self._job_count = 0
        self._jobs_by_id: dict[int, _StartedJob] = {}

    def install(self) -> None:
        """Attach the filter, unless the user's options select Snakemake's unfiltered output."""
        settings = self._workflow.output_settings
        if settings.dryrun or settings.verbose or settings.debug_dag or settings.quiet:
            return
        if not self._workflow.is_main_process:
            return
        for handler in self._workflow.logger_manager.logger.handlers:
            if handler.name == _TERMINAL_HANDLER_NAME:
                handler.addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool | logging.LogRecord:
        """Return True to show `record`, False to hide it, or another record to show instead."""
        event = getattr(record, "event", None)
        message = str(record.msg)
        if event == LogEvent.WORKFLOW_STARTED:
            self._is_executing = True
            return False
        if not self._is_executing or self._workflow.touch:
            return not message.startswith("Assuming unrestricted shared filesystem")
        if event in _HIDDEN_EVENTS or message.startswith(_HIDDEN_MESSAGE_PREFIXES):
            return False
        if message.startswith(_UP_TO_DATE_MESSAGE):
            # Snakemake skips the `onsuccess` hook when it has no job to run.
            print("All targets are up to date.", flush=True)
            self.print_results()
            return False

        fields = vars(record)
        match event:
            case LogEvent.RUN_INFO:
                job_counts = fields["stats"]
                self._job_count = job_counts["total"] - job_counts.get(_AGGREGATE_RULE, 0)
                return False
            case LogEvent.JOB_INFO:
                return self._report_start(fields["jobid"], fields["rule_name"], fields["wildcards"])
            case LogEvent.JOB_FINISHED:
                return self._report_end(fields["job_id"])
            case LogEvent.JOB_ERROR if not self._workflow.output_settings.show_failed_logs:
                return self._report_failure(fields["jobid"], fields["rule_msg"], fields["log"])
        return True

    def print_results(self) -> None:
        """Print each requested result table and the paths of all requested outputs."""
        if not self._is_executing:
            return
        dag = self._workflow.dag
        # A target job without outputs, such as `all`, requests its inputs.
        requested_paths = {path for job in dag.targetjobs for path in job.output or job.input}
        output_paths: set[str] = set()
        table_paths = set()
        for job in dag.jobs:
            if requested_paths.isdisjoint(job.output):
                continue
            output_paths.update(path for path in job.output if Path(path).exists())
            if job.output.get("table") in output_paths:
                table_paths.add(job.output.table)
                copy_paths = json.loads(job.params.artifact)["copy_paths"]
                output_paths.update(path for path in copy_paths if Path(path).exists())

        for table_path in sorted(table_paths):
            print(f"\n{table_path}\n{format_results_table(Path(table_path))}")
        print(f"\nOutputs in {Path.cwd()}:")
        for path in sorted(output_paths):
            print(f"  {path}")
        print(flush=True)

    def _report_start(
        self, job_id: int, rule_name: str, wildcards: dict[str, str]
    ) -> bool | logging.LogRecord:
        """Record the start of the job `job_id`. Return its progress line, or False for `all`."""
        if rule_name == _AGGREGATE_RULE:
            return False
        previous_attempt = self._jobs_by_id.get(job_id)
        number = previous_attempt.number if previous_attempt else len(self._jobs_by_id) + 1
        job = _StartedJob(number, describe_job(rule_name, wildcards), time.monotonic())
        self._jobs_by_id[job_id] = job
        return _create_record(self._format_job(job))

    def _report_end(self, job_id: int) -> bool | logging.LogRecord:
        """Return a line with the duration of the job `job_id`, or False for an unknown job."""
        job = self._jobs_by_id.get(job_id)
        if job is None:
            return False
        duration = timedelta(seconds=round(time.monotonic() - job.start_time))
        return _create_record(f"{self._format_job(job)}: done in {duration}", "INFO")

    def _report_failure(
        self, job_id: int, executor_message: str | None, log_paths: list[str]
    ) -> bool | logging.LogRecord:
        """Return a line with the `log_paths` of the failed job `job_id`, or True if unknown."""
        job = self._jobs_by_id.get(job_id)
        if job is None:
            return True
        message = f"{self._format_job(job)}: failed. See {', '.join(log_paths)}"
        if executor_message:
            message += f"\n{executor_message}"
        return _create_record(message, "ERROR")

    def _format_job(self, job: _StartedJob) -> str:
        """Return a line such as "[3/27] detect rbd on demo" for `job`."""
        return f"[{job.number}/{self._job_count}] {job.description}"
