# The plan, the hooks, and the adapters through which the rules query the plan.

import json
import logging
import sys
from functools import cache, wraps

from salnet_train.cli.progress import ProgressFilter
from salnet_train.cli.scheduling import KeyScheduler
from salnet_train.cli.target_errors import UnknownTargetFilter
from salnet_train.plan import Plan
from salnet_train.plan import paths
from salnet_train.plan.errors import UnknownTargetError
from salnet_train.plan.targets import format_target_suggestions
from salnet_train.plan.targets import list_default_targets
from salprep.errors import InputError
from salprep.io.atomic import check_writable
from salprep.runtime.garbage_collection import configure_garbage_collector

SALPREP = [sys.executable, "-m", "salprep"]
SALNET = [sys.executable, "-m", "salnet_train"]
# The start of every job's shell command, which runs the rest of the command unless the outputs are
# current. With `exec`, the wrapper is Snakemake's child process, and can detect that Snakemake ends.
RUN_IF_STALE = (
    "exec > >(tee -a {log:q}) 2>&1; "
    "exec {sys.executable:q} -m salnet_train.artifacts {params.artifact:q} "
    "--inputs {input:q} --outputs {output:q} -- "
)


def exit_on_input_error(function):
    """Wrap `function` so that an input error ends the workflow with a message and no traceback."""

    @wraps(function)
    def call_function(*arguments):
        try:
            return function(*arguments)
        except UnknownTargetError as error:
            suggestions = format_target_suggestions(plan, workflow.dag.targetfiles)
            logger.error(f"error: {error}\n{suggestions}")
        except (InputError, OSError) as error:
            logger.error(f"error: {error}")
        sys.exit(1)

    return call_function


configure_garbage_collector()

# Snakemake reports a full disk or a read-only directory with tracebacks, so check for both first.
logging.raiseExceptions = False
exit_on_input_error(check_writable)(Path(".snakemake/log"))

plan = exit_on_input_error(Plan)(config, Path(workflow.workdir_init))
DETECTOR_REGEX = "|".join(plan.detector_names)

logger.addFilter(UnknownTargetFilter(workflow, plan))
progress_filter = ProgressFilter(workflow)
progress_filter.install()
key_scheduler = KeyScheduler(workflow)
key_scheduler.install(exit_on_input_error)


onstart:
    exit_on_input_error(check_writable)(Path(paths.LOGS_DIRECTORY))
    if workflow.non_local_exec:
        exit_on_input_error(plan.check_names_for_cluster)()
    exit_on_input_error(key_scheduler.prepare_execution)()


onsuccess:
    progress_filter.print_results()


wildcard_constraints:
    dataset="[^/]+",
    variant_directory=paths.VARIANT_REGEX,
    experiment="|".join(plan.experiment_names),
    run="[^/]+",
    evaluation=r"[^/]+_seed\d+",
    detector=DETECTOR_REGEX,
    other_detector=DETECTOR_REGEX,
    training=r"\w+",
    shard=r"\d+",
    shards=r"\d+",
    radius="r1|r2",
    suffix="|".join(paths.PAPER_SUFFIXES),


@cache
def initialize_main_process():
    """Register the machine's resources, once.

    The first input function calls this function, because Snakemake has no executor while it parses
    the Snakefile.
    """
    if workflow.is_main_process and workflow.local_exec:
        register_local_resources()


def format_artifact(stage, settings=None, **fields):
    """Return a rule's parameter `artifact`. The arguments are attributes of an `Artifact`."""
    return json.dumps({"stage": stage, "settings": settings, **fields})


def bind_plan(function):
    """Return an input function that calls `function(wildcards)` and reports its input errors."""

    def call_with_plan(wildcards):
        initialize_main_process()
        return exit_on_input_error(function)(wildcards)

    return call_with_plan


def bind_dataset(function):
    """Return an input function that calls `function(dataset, wildcards)` for the job's dataset."""
    return bind_plan(lambda wildcards: function(plan.get_dataset(wildcards.dataset), wildcards))


def bind_experiment(function):
    """Return an input function that calls `function(dataset, experiment)` for the job's table."""

    def call_with_experiment(dataset, wildcards):
        return function(dataset, dataset.get_experiment(wildcards.experiment))

    return bind_dataset(call_with_experiment)


def bind_run(function):
    """Return an input function that calls `function(run)` for the job's run."""
    return bind_plan(lambda wildcards: function(plan.get_run(wildcards.run)))


def bind_evaluation(function):
    """Return an input function that calls `function(evaluation)` for the job's evaluation."""
    return bind_plan(
        lambda wildcards: function(plan.get_evaluation(wildcards.run, wildcards.evaluation))
    )


def bind_detector_training(function):
    """Return an input function that calls `function(training)` for the job's detector training."""
    return bind_plan(lambda wildcards: function(plan.get_detector_training(wildcards.training)))


def get_default_targets(wildcards):
    """Return the inputs of the rule `all`."""
    if not plan.user_dataset_names:
        logger.warning(f"There is no dataset in {plan.data_directory}/. Using the built-in demo.")
    return list_default_targets(plan)
