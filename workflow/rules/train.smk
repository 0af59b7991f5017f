# Pre-training, episodic training and evaluation.

from salnet_train.plan.evaluations import Evaluation
from salnet_train.plan.runs import Run

# curve.csv is not listed, because the run of a frozen encoder has none.
RUN_OUTPUTS = [paths.RUN_WEIGHTS, paths.RUN_RECORD]


def format_run_artifact(stage, run):
    """Return the parameter `artifact` of the job of `stage` that trains `run`."""
    settings = {"run": run.resolved_settings, "parents": run.parent_directories}
    return format_artifact(stage, settings, splits=run.splits)


def format_evaluation_artifact(evaluation):
    """Return the parameter `artifact` of the job that runs `evaluation`."""
    return format_artifact("evaluate", evaluation.build_options() + evaluation.hash_encoder_files())


rule pretrain:
    input:
        unpack(bind_run(Run.get_inputs)),
    output:
        RUN_OUTPUTS,
    log:
        paths.LOGS["pretrain"],
    benchmark:
        paths.BENCHMARKS["pretrain"]
    wildcard_constraints:
        run=rf"[^/]+_({DETECTOR_REGEX}|none)_pretraining_\w+",
    threads: get_thread_count
    resources:
        cpus=get_cpu_count,
        gpu=get_gpu_count,
        mem_mb=scale_by_attempt(8000),
        runtime=scale_by_attempt(4 * HOUR),
    params:
        artifact=bind_run(lambda run: format_run_artifact("pretrain", run)),
        options=bind_run(Run.build_options),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} {resources.gpu} "
        "{SALNET:q} pretrain {input.store:q} "
        f"{paths.RUNS_DIRECTORY}/"
        "{wildcards.run:q} {params.options:q} --keep-checkpoint --overwrite"


rule train:
    input:
        unpack(bind_run(Run.get_inputs)),
    output:
        RUN_OUTPUTS,
    log:
        paths.LOGS["train"],
    benchmark:
        paths.BENCHMARKS["train"]
    wildcard_constraints:
        run=r"[^/]+_\d+way_\d+shot_\w+",
    threads: get_thread_count
    resources:
        cpus=get_cpu_count,
        gpu=get_gpu_count,
        mem_mb=scale_by_attempt(16000),
        runtime=scale_by_attempt(8 * HOUR),
    params:
        artifact=bind_run(lambda run: format_run_artifact("train", run)),
        options=bind_run(Run.build_options),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} {resources.gpu} "
        "{SALNET:q} train {input.store:q} "
        f"{paths.RUNS_DIRECTORY}/"
        "{wildcards.run:q} {params.options:q} --keep-checkpoint --overwrite"


rule evaluate:
    input:
        unpack(bind_evaluation(Evaluation.get_inputs)),
        weights=paths.RUN_WEIGHTS,
        record=paths.RUN_RECORD,
    output:
        paths.EVALUATION_RECORD,
    log:
        paths.LOGS["evaluate"],
    benchmark:
        paths.BENCHMARKS["evaluate"]
    threads: get_thread_count
    resources:
        cpus=get_cpu_count,
        gpu=get_gpu_count,
        mem_mb=scale_by_attempt(8000),
        runtime=scale_by_attempt(2 * HOUR),
    params:
        artifact=bind_evaluation(format_evaluation_artifact),
        options=bind_evaluation(Evaluation.build_options),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} {resources.gpu} "
        "{SALNET:q} evaluate "
        f"{paths.RUNS_DIRECTORY}/"
        "{wildcards.run:q} {input.store:q} {output:q} {params.options:q} --overwrite"
