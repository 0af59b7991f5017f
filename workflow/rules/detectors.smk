# The training of a detector's weights, if the setting `detector_training` requests it.

from salnet_train.plan.detectors import DetectorTraining


def format_detector_training_artifact(training):
    """Return the parameter `artifact` of `training`. Its output's name covers its arguments."""
    return format_artifact("train_detector", training.hash_inputs())


rule train_detector:
    output:
        paths.DETECTOR_WEIGHTS,
    log:
        paths.LOGS["train_detector"],
    benchmark:
        paths.BENCHMARKS["train_detector"]
    threads: get_thread_count
    resources:
        cpus=get_cpu_count,
        gpu=get_gpu_count,
        mem_mb=scale_by_attempt(16000),
        runtime=scale_by_attempt(8 * HOUR),
    params:
        artifact=bind_detector_training(format_detector_training_artifact),
        arguments=bind_detector_training(DetectorTraining.build_arguments),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} {resources.gpu} "
        "{SALPREP:q} train {params.arguments:q} {output:q} "
        "--keep-checkpoint --overwrite"
