# The threads, GPUs, memory and time that jobs request.

from salprep.detectors import DETECTORS
from salprep.runtime.gpus import list_visible_gpus
from salprep.runtime.threads import count_available_cores

# A command prefix: `ON_GPUS COUNT COMMAND...` runs COMMAND with COUNT (0 or 1) visible GPUs.
ON_GPUS = [sys.executable, "-m", "salprep.runtime.gpus"]
if not workflow.remote_exec:
    ON_GPUS.append("--local")
LOCAL_GPUS = list_visible_gpus() if plan.allows_gpu else []
MAX_THREADS = 8
HOUR = 60  # Snakemake's `runtime` is in minutes.


def get_thread_count(wildcards):
    """Return the number of threads for a multithreaded job."""
    if workflow.non_local_exec:
        return MAX_THREADS
    return min(MAX_THREADS, count_available_cores())


def get_detection_thread_count(stores):
    """Return the number of threads for a job that writes one shard of `stores`."""
    if workflow.non_local_exec or stores.detector not in DETECTORS:
        return 1
    core_count = min(workflow.cores, count_available_cores())
    return min(MAX_THREADS, stores.count_threads_per_shard(core_count))


def get_cpu_count(wildcards, threads):
    """Return the `cpus` resource of a job, which equals its `threads`."""
    return threads


def get_gpu_count(wildcards):
    """Return 1 if a job that runs a network can have a GPU, and otherwise 0."""
    return int(plan.allows_gpu and (workflow.non_local_exec or bool(LOCAL_GPUS)))


def get_detector_gpu_count(wildcards):
    """Return the number of GPUs for the detector that a job runs. A custom detector gets none.

    An ingest job has no wildcard `detector`, and runs the object detector only to crop photos.
    """
    name = wildcards.get("detector")
    if name is None and paths.CROPPED_DIRECTORY in wildcards.variant_directory:
        name = plan.get_dataset(wildcards.dataset).config.object_detector
    spec = DETECTORS.get(name)
    return get_gpu_count(wildcards) if spec and spec.uses_gpu else 0


def scale_by_attempt(amount):
    """Return a resource function that multiplies `amount` by the job's attempt number.

    A job may have failed because it exceeded its memory or time, so each retry requests more.
    """
    return lambda wildcards, attempt: amount * attempt


def register_local_resources():
    """Limit the `cpus` and `gpu` resources to the local counts, unless the user set limits.

    `--cores` alone is not enough, because it may exceed the number of available cores.
    """
    for name, count in {"cpus": count_available_cores(), "gpu": len(LOCAL_GPUS)}.items():
        if count and name not in workflow.global_resources:
            workflow.register_resource(name, count)
