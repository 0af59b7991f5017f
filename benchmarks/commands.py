"""Time the commands through Snakemake, the shell and Python, on demo images at 84×84.

The Python column times a call in a process that has already imported and compiled everything.
"""

import argparse
import contextlib
import io
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from salnet_train import cli as salnet_cli
from salnet_train.plan import Plan, create_detector_comparison, paths
from salnet_train.plan.stores import Stores, list_mask_stores
from salprep import cli as salprep_cli
from salprep.datasets.demo import CLASSES, generate_demo_dataset
from salprep.detectors import DETECTORS
from salprep.io.images import write_image
from salprep.io.listing import list_images

SNAKEFILE = Path(__file__).resolve().parents[1] / "Snakefile"
MODULE_NAMES = {"salprep": "salprep", "salnet": "salnet_train"}
APPS = {"salprep": salprep_cli.app, "salnet": salnet_cli.app}
INTERFACES = ("Snakemake", "shell", "Python")
DATASET_NAME = "synthetic"
DATASET_PATH = f"../data/{DATASET_NAME}"  # Relative to the directory in which commands run.
MASKS_PATH = "../masks"
SETTINGS_FILE = "settings.json"
MIN_IMAGES_PER_CLASS = 6
RADII = (0.04, 0.08)


class Stage(NamedTuple):
    """One row of the table: its commands, and the workflow targets that do the same work."""

    name: str
    commands: Sequence[str]
    targets: Sequence[str] = ()


def build_settings(images_per_class: int) -> dict[str, object]:
    """Return settings with `images_per_class` steps and episodes, so that every stage scales."""
    recipe = {
        "pretraining": {"steps": images_per_class},
        "episodic": {"steps": images_per_class},
        "validation": {"episodes": images_per_class, "queries": 5},
        "test": {"episodes": images_per_class, "queries": 5},
    }
    return {"detector": "rbd", "shots": [1], "recipes": {"fast": recipe}}


def iter_store_stages(plan: Plan) -> Iterator[Stage]:
    """Yield the stages that build and summarise the stores of the dataset in `plan`."""
    dataset = plan.get_dataset(DATASET_NAME)
    image_store = paths.IMAGE_STORE.format(dataset=DATASET_NAME, variant_directory="")
    yield Stage("ingest", [f"salprep ingest {DATASET_PATH} images.h5"], [image_store])
    for detector in DETECTORS:
        commands = [
            f"salprep shard {detector} images.h5 shard.h5",
            f"salprep crop images.h5 shard.h5 {detector}.h5",
        ]
        saliency_store = Stores(dataset, detector, dataset.config.size).main_path
        yield Stage(f"shard {detector}, crop", commands, [saliency_store])
    commands = [
        f"salprep dilate {detector}.h5 {detector}{radius}.h5 --radius {radius}"
        for detector in DETECTORS
        for radius in RADII
    ]
    yield Stage("dilate, six stores", commands, list_mask_stores(dataset))
    stores = " ".join(f"{detector}{radius}.h5" for detector in DETECTORS for radius in ("", *RADII))
    sheet_path = paths.MASK_SHEET.format(dataset=DATASET_NAME)
    yield Stage("sheet", [f"salprep sheet {stores} sheet.png"], [sheet_path])
    coverage_path = paths.MASK_COVERAGE.format(dataset=DATASET_NAME)
    yield Stage("coverage", [f"salprep coverage {stores} --out coverage.csv"], [coverage_path])
    composite_path = Stores.from_config(dataset, "rfcn").get_shifted().image_path
    yield Stage("composite", ["salprep composite rfcn.h5 composites.h5"], [composite_path])


def iter_training_stages(plan: Plan, episode_count: int) -> Iterator[Stage]:
    """Yield the stages that train on RBD's store and evaluate on `episode_count` episodes."""
    dataset = plan.get_dataset(DATASET_NAME)
    (evaluation,) = plan.register_experiment(dataset, create_detector_comparison("rbd"))
    run, pretraining = evaluation.run, evaluation.run.start
    assert pretraining is not None

    settings = shlex.quote(json.dumps(pretraining.resolved_settings))
    command = f"salnet pretrain rbd.h5 start --settings {settings}"
    yield Stage("pretrain", [command], [pretraining.record_path])
    settings = shlex.quote(json.dumps(run.resolved_settings))
    command = f"salnet train rbd.h5 run --start start --teacher start --settings {settings}"
    yield Stage("train", [command], [run.record_path])
    command = f"salnet evaluate run rbd.h5 test.json --episodes {episode_count} --queries 5"
    yield Stage("evaluate", [command], [evaluation.path])
    table_path = paths.COMPARISON_TABLE.format(
        dataset=DATASET_NAME, detector="rbd", other_detector="rbd"
    )
    yield Stage("table", ["salnet table test.json --out table.csv --plot table.png"], [table_path])
    for name, template in {
        "backgrounds": paths.BACKGROUND_SHEET,
        "pairs": paths.PAIR_SHEET,
    }.items():
        command = f"salnet {name} run rbd.h5 {name}.png"
        yield Stage(name, [command], [template.format(dataset=DATASET_NAME)])


def iter_standalone_stages() -> Iterator[Stage]:
    """Yield the stages that are timed without the workflow."""
    images = f"{DATASET_PATH}/val"
    options = f"--classifier mini.salnet --query {DATASET_PATH}/test --out labels.csv"
    yield Stage("fit", [f"salnet fit {images} --model mini --out mini.salnet"])
    yield Stage("predict", [f"salnet predict {options}"])
    yield Stage("suggest", [f"salnet suggest {images} --model mini --count 10 --out suggestions"])
    yield Stage("export mini", ["salnet export mini mini.onnx"])
    yield Stage("export mnl", ["salprep export mnl mnl.onnx"])
    for detector in DETECTORS:
        yield Stage(f"detect {detector}", [f"salprep detect {detector} {images} {detector}"])
    yield Stage("cutout mnl", [f"salprep cutout mnl {images} cutouts"])
    yield Stage("score", [f"salprep score mnl {MASKS_PATH}"])
    command = f"salprep train mnl {images} mnl.safetensors --epochs 1 --refinements 1"
    yield Stage("train mnl", [command])
    command = f"salprep train rfcn {images} {MASKS_PATH} rfcn.safetensors --epochs 1"
    yield Stage("train rfcn", [command])


def write_square_masks(image_directory: Path, mask_directory: Path) -> None:
    """Write a 64×64 mask of a square to `mask_directory` for each image in `image_directory`."""
    mask = np.pad(np.full((32, 32), 255, np.uint8), 16)
    for relative_path in list_images(image_directory):
        write_image(mask_directory / relative_path, mask)


def list_stages(images_per_class: int) -> list[Stage]:
    """Return every stage, ordered so that earlier stages write the inputs of later ones."""
    plan = Plan(build_settings(images_per_class), Path())
    return [
        Stage("--help", ["salprep --help"]),
        Stage("demo", [f"salprep demo demo_images --images {images_per_class}"]),
        *iter_store_stages(plan),
        *iter_training_stages(plan, images_per_class),
        *iter_standalone_stages(),
    ]


def run_module(*arguments: str) -> None:
    """Run `python -m` with `arguments`, and exit with its stderr if it fails."""
    result = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)


def run_in_snakemake(stage: Stage) -> None:
    """Build the targets of `stage` with the workflow."""
    run_module("snakemake", "-s", str(SNAKEFILE), *stage.targets, "--configfile", SETTINGS_FILE)


def run_in_shell(stage: Stage) -> None:
    """Run each command of `stage` in a new process."""
    for command in stage.commands:
        program, *arguments = shlex.split(command)
        run_module(MODULE_NAMES[program], *arguments)


def run_in_python(stage: Stage) -> None:
    """Run each command of `stage` in this process."""
    for command in stage.commands:
        program, *arguments = shlex.split(command)
        with contextlib.redirect_stdout(io.StringIO()):
            APPS[program](arguments, standalone_mode=False)


def time_stage(stage: Stage, run_stage: Callable[[Stage], None], directory: str) -> str:
    """Return the formatted seconds that `run_stage(stage)` takes in `directory`."""
    Path(directory).mkdir(exist_ok=True)
    with contextlib.chdir(directory):
        start_time = time.perf_counter()
        run_stage(stage)
        return f"{time.perf_counter() - start_time:.2f}"


def measure_stages(images_per_class: int, warm_up_only: bool = False) -> dict[str, list[str]]:
    """Return each stage's seconds for each of `INTERFACES`, by stage name.

    With `warm_up_only`, the stages run only in this process and the result is empty.
    """
    cells_by_stage = {}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        generate_demo_dataset(Path("data", DATASET_NAME), images_per_class)
        write_square_masks(Path("data", DATASET_NAME, "val"), Path("masks"))
        Path(SETTINGS_FILE).write_text(json.dumps(build_settings(images_per_class)))
        for stage in list_stages(images_per_class):
            print(f"{images_per_class} images per class: {stage.name}", file=sys.stderr)
            python_seconds = time_stage(stage, run_in_python, "python")
            if warm_up_only:
                continue
            snakemake_seconds = time_stage(stage, run_in_snakemake, ".") if stage.targets else ""
            shell_seconds = time_stage(stage, run_in_shell, "shell")
            cells_by_stage[stage.name] = [snakemake_seconds, shell_seconds, python_seconds]
    return cells_by_stage


def main() -> None:
    """Print a Markdown table of each stage's seconds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--images",
        type=int,
        nargs="+",
        default=[MIN_IMAGES_PER_CLASS, 50],
        help=f"numbers of images per class, each at least {MIN_IMAGES_PER_CLASS}",
    )
    class_sizes = parser.parse_args().images
    os.environ["SALNET_CACHE_MB"] = "0"  # Otherwise only the first `fit` would encode photos.
    measure_stages(MIN_IMAGES_PER_CLASS, warm_up_only=True)  # Import, compile and download.
    measurements = [measure_stages(class_size) for class_size in class_sizes]
    headings = [
        f"{class_size * len(CLASSES):,} images: {interface}"
        for class_size in class_sizes
        for interface in INTERFACES
    ]
    print(f"| Seconds | {' | '.join(headings)} |")
    print("|" + "---|" * (1 + len(headings)))
    for stage_name in measurements[0]:
        cells = [cell for measurement in measurements for cell in measurement[stage_name]]
        print(f"| {stage_name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
