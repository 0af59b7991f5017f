# The stages from a directory of images to the stores that training reads.

from salnet_train.config.columns import NO_DETECTOR
from salnet_train.plan.stores import Stores

# The bytes per pixel of each kind of store. A dilated store is compressed, so its size is ignored.
IMAGE_STORE_PIXEL_BYTES = 3
SALIENCY_STORE_PIXEL_BYTES = 7


def get_stores(dataset, wildcards):
    """Return the `Stores` of `dataset` that `wildcards` identify."""
    detector = wildcards.get("detector", NO_DETECTOR)
    return Stores.from_directory(dataset, detector, wildcards.variant_directory)


def bind_stores(function):
    """Return an input function that calls `function(stores)` for the job's stores."""
    return bind_dataset(lambda dataset, wildcards: function(get_stores(dataset, wildcards)))


def list_ingest_inputs(stores):
    """Return the demo's directory and the object detector's trained weights, where they apply.

    The `--stamp` option holds the hash of a user's images, which may be anywhere.
    """
    dataset = stores.dataset
    input_paths = [] if dataset.directory else [paths.DEMO_DIRECTORY]
    if stores.framing == "object":
        input_paths += dataset.list_trained_weights(dataset.config.object_detector)
    return input_paths


def build_ingest_options(stores):
    """Return the options of `salprep ingest` for the image store of `stores`."""
    return stores.dataset.build_ingest_options(stores.size, stores.framing)


def format_ingest_artifact(stores):
    """Return the parameter `artifact` of the image store of `stores`."""
    dataset = stores.dataset
    settings = build_ingest_options(stores)
    if stores.framing == "object":
        settings.append(dataset.get_detection_settings(dataset.config.object_detector))
    return format_artifact("ingest", settings)


def get_dataset_directory(dataset, wildcards):
    """Return the absolute path of the images of `dataset`."""
    return (dataset.directory or Path(paths.DEMO_DIRECTORY)).absolute()


def count_store_bytes(stores, pixel_bytes):
    """Return the size of a store of `stores` that has `pixel_bytes` bytes for each pixel."""
    if stores.framing == "object" and not stores.is_shifted:
        pixel_bytes += IMAGE_STORE_PIXEL_BYTES  # The store also has the uncropped images.
    return pixel_bytes * stores.pixel_count


def list_trained_weights(dataset, wildcards):
    """Return the weights that the workflow trains for the detector in `wildcards`, if any."""
    return dataset.list_trained_weights(wildcards.detector)


def format_shard_artifact(dataset, wildcards):
    """Return the parameter `artifact` of the shard of `dataset` that `wildcards` identify."""
    settings = dataset.get_detection_settings(wildcards.detector)
    store_path = paths.SALIENCY_STORE.format(**wildcards)
    return format_artifact("detect", settings, saliency_store_path=store_path)


def get_radius(dataset, wildcards):
    """Return the value that the radius name in `wildcards` has for `dataset`."""
    return getattr(dataset.config.radii, wildcards.radius)


rule demo:
    output:
        directory(paths.DEMO_DIRECTORY),
    log:
        paths.LOGS["demo"],
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=lambda wildcards: format_artifact("demo"),
    shell:
        RUN_IF_STALE + "{SALPREP:q} demo {output:q} --overwrite"


rule ingest:
    input:
        bind_stores(list_ingest_inputs),
    output:
        paths.IMAGE_STORE,
    log:
        paths.LOGS["ingest"],
    benchmark:
        paths.BENCHMARKS["ingest"]
    wildcard_constraints:
        variant_directory=paths.INGESTED_VARIANT_REGEX,
    threads: get_thread_count
    resources:
        cpus=get_cpu_count,
        gpu=get_detector_gpu_count,
        mem_mb=scale_by_attempt(8000),
        runtime=scale_by_attempt(4 * HOUR),
    params:
        artifact=bind_stores(format_ingest_artifact),
        store_bytes=bind_stores(lambda stores: count_store_bytes(stores, IMAGE_STORE_PIXEL_BYTES)),
        options=bind_stores(build_ingest_options),
        directory=bind_dataset(get_dataset_directory),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} {resources.gpu} "
        "{SALPREP:q} ingest {params.directory:q} {output:q} {params.options:q} --overwrite"


rule detect:
    input:
        images=paths.IMAGE_STORE,
        weights=bind_dataset(list_trained_weights),
    output:
        temp(paths.SHARD_STORE),
    log:
        paths.LOGS["detect"],
    benchmark:
        paths.BENCHMARKS["detect"]
    threads: bind_stores(get_detection_thread_count)
    resources:
        cpus=get_cpu_count,
        gpu=get_detector_gpu_count,
        mem_mb=scale_by_attempt(4000),
        runtime=scale_by_attempt(2 * HOUR),
    params:
        artifact=bind_dataset(format_shard_artifact),
        store_bytes=bind_stores(lambda stores: stores.pixel_count // len(stores.shard_paths)),
        settings=bind_dataset(
            lambda dataset, wildcards: dataset.format_detector_settings(wildcards.detector)
        ),
    shell:
        RUN_IF_STALE + "{ON_GPUS:q} {resources.gpu} "
        "{SALPREP:q} shard {wildcards.detector} {input.images:q} {output:q} --index {wildcards.shard} "
        "--count {wildcards.shards} --settings {params.settings:q} --overwrite"


rule crop:
    input:
        images=paths.IMAGE_STORE,
        weights=bind_dataset(list_trained_weights),
        shards=bind_stores(lambda stores: stores.shard_paths),
    output:
        paths.SALIENCY_STORE,
    log:
        paths.LOGS["crop"],
    benchmark:
        paths.BENCHMARKS["crop"]
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=bind_dataset(
            lambda dataset, wildcards: format_artifact(
                "crop", dataset.get_detection_settings(wildcards.detector)
            )
        ),
        store_bytes=bind_stores(
            lambda stores: count_store_bytes(stores, SALIENCY_STORE_PIXEL_BYTES)
        ),
    shell:
        RUN_IF_STALE + "{SALPREP:q} crop {input.images:q} {input.shards:q} {output:q} --overwrite"


rule dilate:
    input:
        paths.SALIENCY_STORE,
    output:
        paths.DILATED_STORE,
    log:
        paths.LOGS["dilate"],
    benchmark:
        paths.BENCHMARKS["dilate"]
    threads: 1
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=bind_dataset(
            lambda dataset, wildcards: format_artifact(
                "dilate", {"radius": get_radius(dataset, wildcards)}
            )
        ),
        radius=bind_dataset(get_radius),
    shell:
        RUN_IF_STALE
        + "{SALPREP:q} dilate {input:q} {output:q} --radius {params.radius} --overwrite"


rule composite:
    input:
        bind_stores(lambda stores: stores.get_composite_source().main_path),
    output:
        paths.COMPOSITE_STORE,
    log:
        paths.LOGS["composite"],
    benchmark:
        paths.BENCHMARKS["composite"]
    wildcard_constraints:
        variant_directory=paths.INGESTED_VARIANT_REGEX,
    threads: get_thread_count
    resources:
        cpus=get_cpu_count,
        mem_mb=scale_by_attempt(2000),
        runtime=scale_by_attempt(HOUR),
    params:
        artifact=lambda wildcards: format_artifact("composite"),
        store_bytes=bind_stores(
            lambda stores: count_store_bytes(stores.get_shifted(), IMAGE_STORE_PIXEL_BYTES)
        ),
    shell:
        RUN_IF_STALE + "{SALPREP:q} composite {input:q} {output:q} --overwrite"
