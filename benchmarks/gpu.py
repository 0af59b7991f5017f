"""Run the tests, timings and experiments that need a GPU, without Snakemake.

The tasks run in order of importance, and write to results/ in the working directory. Repeating the
command resumes it: an existing output is kept, and training continues from its checkpoint. Unlike
the workflow, the script does not detect changed images or code, so use a new directory for those.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from salnet_train.config.columns import NO_DETECTOR
from salnet_train.config.run import PretrainingRunConfig
from salnet_train.plan import Plan, paths
from salnet_train.plan.evaluations import Evaluation
from salnet_train.plan.experiments import build_table_options
from salnet_train.plan.runs import Run
from salnet_train.plan.stores import Stores
from salprep.errors import InputError
from salprep.io.atomic import write_atomically
from salprep.runtime.settings import merge_settings, parse_settings

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[1]
EXPERIMENT_NAME = "gpu"
METHODS = ["no_hallucination", "inter"]
# The recipe and the sweep of each experiment. The first row of each task is its baseline.
EXPERIMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "fast": ("fast", {"method": METHODS, "query_backgrounds": ["original", "shifted"]}),
    "resnet12": ("fast", {"backbone": "resnet12", "method": ["cosine", *METHODS]}),
    "paper": ("paper", {"method": METHODS}),
}
TASK_NAMES = ["tests", "speed", *EXPERIMENTS]


def run_unless_present(output_path: str, *arguments: object) -> None:
    """Run `python -m` with `arguments`, unless `output_path` exists."""
    if not Path(output_path).exists():
        print(f"Building {output_path}", flush=True)
        subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


def write_command_output(file_name: str, *arguments: object) -> None:
    """Run `python` with `arguments`, and save its stdout in results/ unless that file exists."""
    output_path = Path(paths.RESULTS_DIRECTORY, file_name)
    if output_path.exists():
        return
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=REPOSITORY_DIRECTORY, stdout=subprocess.PIPE, text=True)
    print(result.stdout, flush=True)
    result.check_returncode()
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text(result.stdout, encoding="utf-8")


def run_cuda_tests() -> None:
    """Run the tests that need a GPU, or raise InputError if they would all be skipped."""
    if not torch.cuda.is_available():
        raise InputError("The task `tests` needs a GPU. Select other tasks with --tasks.")
    # Collecting the other test modules would import Snakemake.
    test_paths = [
        path
        for path in sorted(REPOSITORY_DIRECTORY.glob("tests/**/test_*.py"))
        if "mark.cuda" in path.read_text(encoding="utf-8")
    ]
    write_command_output("cuda_tests.txt", "-m", "pytest", "-m", "cuda", *test_paths)


def build_image_store(stores: Stores) -> None:
    """Ingest the images of `stores`, or create their composites."""
    dataset, image_path = stores.dataset, stores.image_path
    if stores.is_shifted:
        source = stores.get_composite_source()
        build_stores(source)
        run_unless_present(image_path, "salprep", "composite", source.main_path, image_path)
    else:
        options = dataset.build_ingest_options(stores.size, stores.framing)
        run_unless_present(image_path, "salprep", "ingest", dataset.directory, image_path, *options)


def build_stores(stores: Stores, include_dilated: bool = False) -> None:
    """Build the image store, the saliency store and optionally the dilated stores of `stores`."""
    build_image_store(stores)
    detector, image_path, store_path = stores.detector, stores.image_path, stores.main_path
    if detector != NO_DETECTOR and not Path(store_path).exists():
        shard_path = str(Path(store_path).with_suffix(".shard.h5"))
        option = f"--settings={stores.dataset.format_detector_settings(detector)}"
        run_unless_present(shard_path, "salprep", "shard", detector, image_path, shard_path, option)
        run_unless_present(store_path, "salprep", "crop", image_path, shard_path, store_path)
        Path(shard_path).unlink()
    if include_dilated:
        radii = dict(stores.dataset.config.radii).values()
        for path, radius in zip(stores.dilated_paths, radii, strict=True):
            run_unless_present(path, "salprep", "dilate", store_path, path, f"--radius={radius}")


def train_run(run: Run) -> None:
    """Train `run`, whose parent runs must already exist."""
    build_stores(run.stores, run.uses_dilation)
    subcommand = "pretrain" if isinstance(run.config, PretrainingRunConfig) else "train"
    arguments = subcommand, run.stores.main_path, run.directory, *run.build_options()
    run_unless_present(run.record_path, "salnet_train", *arguments)


def run_evaluation(evaluation: Evaluation) -> None:
    """Train the run of `evaluation` and its ancestors, and evaluate the run."""
    for run in evaluation.run.iter_lineage():
        train_run(run)
    build_stores(evaluation.stores, evaluation.run.uses_dilation)
    if evaluation.query_stores:
        build_stores(evaluation.query_stores)
    arguments = evaluation.run.directory, evaluation.stores.main_path, evaluation.path
    options = evaluation.build_options()
    run_unless_present(evaluation.path, "salnet_train", "evaluate", *arguments, *options)


def run_experiment(name: str, dataset_directory: Path, overrides: dict[str, Any]) -> None:
    """Run the entry `name` of EXPERIMENTS with the settings `overrides`, and write its table."""
    recipe, sweep = EXPERIMENTS[name]
    settings = {
        "data_dir": str(dataset_directory.parent),
        "recipe": recipe,
        "experiments": {EXPERIMENT_NAME: {"sweep": sweep, "axis": "method", "paper_table": 1}},
    }
    plan = Plan(merge_settings(settings, overrides), Path())
    dataset = plan.get_dataset(dataset_directory.name)
    experiment = dataset.get_experiment(EXPERIMENT_NAME)
    evaluation_paths = plan.list_table_inputs(dataset, experiment)
    for path in evaluation_paths:
        run_evaluation(plan.evaluations[path])
    table_path = paths.EXPERIMENT_TABLE.format(dataset=dataset.name, experiment=name)
    options = f"--out={table_path}", *build_table_options(dataset, experiment)
    subprocess.run(
        [sys.executable, "-m", "salnet_train", "table", *evaluation_paths, *options], check=True
    )


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="the directory of miniImageNet, named mini")
    parser.add_argument(
        "--tasks", nargs="+", choices=TASK_NAMES, default=TASK_NAMES, help="the tasks to run"
    )
    parser.add_argument("--settings", default="", help="workflow settings as a YAML mapping")
    parser.add_argument("--against", type=Path, help="the baseline script of episode.py")
    parser.add_argument("--device", default="cuda", help="the device of the task `speed`")
    return parser.parse_args()


def main() -> None:
    """Run the selected tasks, and stop at the first one that fails."""
    args = parse_arguments()
    speed_arguments = ["benchmarks/episode.py", "--table", "--pairs=3", f"--device={args.device}"]
    if args.against:
        speed_arguments.append(f"--against={args.against.absolute()}")
    tasks: dict[str, Callable[[], None]] = {
        "tests": run_cuda_tests,
        "speed": partial(write_command_output, f"speed_{args.device}.md", *speed_arguments),
    }
    try:
        overrides = parse_settings(args.settings)
        for name in EXPERIMENTS:
            tasks[name] = partial(run_experiment, name, args.dataset.absolute(), overrides)
        for name in args.tasks:
            tasks[name]()
    except (InputError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
