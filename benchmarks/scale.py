"""Measure each workflow stage's time and peak memory on 60,000 and on 600,000 small images.

    python benchmarks/scale.py DIRECTORY [--planning-only]

The larger dataset needs 15 GB in DIRECTORY. An interrupted benchmark resumes when it is rerun.
"""

import argparse
import csv
import json
import math
import resource
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from salnet_train.plan import paths
from salprep.datasets.demo import CLASSES, generate_demo_image
from salprep.io.transforms import resize_image

IMAGE_SIZE = 40
IMAGES_PER_CLASS = 600
SCALE_FACTOR = 10
MEMORY_LIMIT_BYTES = 4 * 10**9
SALNET_COMMAND = [sys.executable, "-m", "salnet_train"]
DATASET_NAME = "set"
STORE_FIELDS = {"dataset": DATASET_NAME, "variant_directory": "", "detector": "rbd"}
TARGETS = (
    paths.EXPERIMENT_TABLE.format(dataset=DATASET_NAME, experiment="detectors"),
    paths.DILATED_STORE.format(**STORE_FIELDS, radius="r1"),
)
SETTINGS = {
    "size": IMAGE_SIZE,
    "shots": 1,
    # This is the fastest detector setting, so any per-image overhead is most visible.
    "detectors": {"rbd": {"superpixels": 16}},
    "experiments": {"detectors": {"sweep": {"detector": "rbd"}}},
    "recipes": {
        "fast": {
            "pretraining": {"steps": 200},
            "episodic": {"steps": 50},
            "validation": {"episodes": 100},
            "test": {"episodes": 600},
        }
    },
}


class StageCost(NamedTuple):
    """The total seconds of a stage's jobs, and the peak memory of its largest job."""

    seconds: float = 0.0
    peak_megabytes: float = 0.0


def select_split(label: int) -> str:
    """Return the split of the class `label`, in miniImageNet's ratio of 64:16:20."""
    if label % 100 < 64:
        return "train"
    return "val" if label % 100 < 80 else "test"


def write_dataset(directory: Path, image_count: int) -> None:
    """Write `image_count` JPEG images to `directory`.

    Generating an image is slow, so each file joins the halves of two images from a small pool. All
    files differ, because an evaluation would exclude duplicates.
    """
    rng = np.random.default_rng(0)
    pool_size = math.isqrt(image_count) + 1
    pool = [
        resize_image(generate_demo_image(index % len(CLASSES), rng)[0], IMAGE_SIZE, IMAGE_SIZE)
        for index in range(pool_size)
    ]
    middle = IMAGE_SIZE // 2
    for index in range(image_count):
        label = index // IMAGES_PER_CLASS
        class_directory = directory / select_split(label) / f"n{label:08}"
        if index % IMAGES_PER_CLASS == 0:
            class_directory.mkdir(parents=True, exist_ok=True)
        top_index, bottom_index = divmod(index, pool_size)
        pixels = np.concatenate([pool[top_index][:middle], pool[bottom_index][middle:]])
        Image.fromarray(pixels).save(class_directory / f"n{label:08}{index:08}.jpg")


def prepare_directory(directory: Path, image_count: int) -> None:
    """Write `image_count` images and the settings to `directory`, unless they exist."""
    settings_path = directory / "settings.json"
    if not settings_path.exists():  # This file is written last, so it marks a complete dataset.
        write_dataset(directory / "data" / DATASET_NAME, image_count)
        settings_path.write_text(json.dumps(SETTINGS))


def get_stage_name(benchmark_path: Path) -> str:
    """Return the stage of the job whose Snakemake benchmark file is `benchmark_path`."""
    stages_by_marker = {"_test_": "evaluate", "_pretraining_": "pretrain", "shot_": "train"}
    for marker, stage_name in stages_by_marker.items():
        if marker in benchmark_path.name:
            return stage_name
    return benchmark_path.stem.partition("_")[0]


def run_workflow(directory: Path, *arguments: str) -> None:
    """Run `salnet` with `arguments` on `TARGETS` in `directory`, logging to workflow.log there."""
    command = [*SALNET_COMMAND, *arguments, *TARGETS, "--configfile", "settings.json"]
    with (directory / "workflow.log").open("a") as log_file:
        subprocess.run(command, cwd=directory, stdout=log_file, stderr=log_file, check=True)


def measure_planning_seconds(directory: Path) -> float:
    """Return the duration of a dry run of the workflow in `directory`."""
    start_time = time.perf_counter()
    run_workflow(directory, "run", "--dry-run")
    return time.perf_counter() - start_time


def measure_stages(directory: Path, image_count: int) -> dict[str, StageCost]:
    """Run the workflow on `image_count` images in `directory`, and return each stage's cost."""
    prepare_directory(directory, image_count)
    run_workflow(directory, "resume")
    costs = {"planning": StageCost(seconds=measure_planning_seconds(directory))}

    benchmark_paths = (directory / paths.LOGS_DIRECTORY).rglob("*.tsv")
    for benchmark_path in sorted(benchmark_paths, key=lambda path: path.stat().st_mtime):
        (job,) = csv.DictReader(benchmark_path.read_text().splitlines(), delimiter="\t")
        stage_name = get_stage_name(benchmark_path)
        cost = costs.get(stage_name, StageCost())
        costs[stage_name] = StageCost(
            seconds=cost.seconds + float(job["s"]),
            peak_megabytes=max(cost.peak_megabytes, float(job["max_rss"])),
        )
    return costs


def train_with_memory_limit(directory: Path) -> None:
    """Train on the store in `directory` within `MEMORY_LIMIT_BYTES`, and print the store's size."""
    store_path = directory / paths.SALIENCY_STORE.format(**STORE_FIELDS)
    run_directory = directory / "memory_limited_run"
    shutil.rmtree(run_directory, ignore_errors=True)
    command = [
        *SALNET_COMMAND,
        "train",
        str(store_path),
        str(run_directory),
        "--method=inter_plain",
        "--settings={episodic: {steps: 50}, validation: {episodes: 50}}",
    ]
    # RLIMIT_AS would also count torch's shared libraries, so the limit is on the data segment.
    limits = MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES
    set_limit = partial(resource.setrlimit, resource.RLIMIT_DATA, limits)
    subprocess.run(command, preexec_fn=set_limit, stdout=subprocess.DEVNULL, check=True)
    store_gigabytes = store_path.stat().st_size / 1e9
    limit_gigabytes = MEMORY_LIMIT_BYTES / 1e9
    print(f"Trained on a store of {store_gigabytes:.1f} GB within {limit_gigabytes:.0f} GB.")


def format_comparison(small: StageCost, large: StageCost) -> str:
    """Return a stage's costs on the `small` and the `large` dataset, with their ratios.

    The time ratio is per image, so 1.00 means linear scaling. The memory ratio compares the peaks.
    """
    time_ratio = large.seconds / small.seconds / SCALE_FACTOR
    text = f"{small.seconds:.1f} and {large.seconds:.1f}, {time_ratio:.2f}"
    if small.peak_megabytes:
        memory_ratio = large.peak_megabytes / small.peak_megabytes
        text += f"; {small.peak_megabytes:.0f} and {large.peak_megabytes:.0f}, {memory_ratio:.2f}"
    return text


def main() -> None:
    """Print each stage's costs on both datasets, and then train under the memory limit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory for the datasets and results")
    parser.add_argument(
        "--images", type=int, default=60_000, help="the number of images in the smaller dataset"
    )
    parser.add_argument(
        "--planning-only", action="store_true", help="only time two dry runs on the larger dataset"
    )
    arguments = parser.parse_args()
    small_count = arguments.images
    large_count = SCALE_FACTOR * small_count
    large_directory = arguments.directory / str(large_count)
    if arguments.planning_only:
        prepare_directory(large_directory, large_count)
        for description in "first (hashes any new images)", "second (all images unchanged)":
            print(f"{description}: {measure_planning_seconds(large_directory):.1f} s")
        return
    small_costs = measure_stages(arguments.directory / str(small_count), small_count)
    large_costs = measure_stages(large_directory, large_count)
    print("stage: small and large seconds, ratio per image; small and large megabytes, ratio")
    for stage_name, small_cost in small_costs.items():
        print(f"{stage_name}: {format_comparison(small_cost, large_costs[stage_name])}")
    train_with_memory_limit(large_directory)


if __name__ == "__main__":
    main()
