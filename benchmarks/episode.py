"""Time a training step or an evaluation episode of SalNet, on a generated store.

By default the script prints {"seconds_per_episode": ...}. With --table it times the plain and the
optimized implementation alternately, each in a separate process, and prints their ratios.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from salnet_train.backends.base import Backend
from salnet_train.backends.selection import select_backend
from salnet_train.config.method import Method
from salnet_train.config.protocol import Subset
from salnet_train.config.recipe import ModelOptions
from salnet_train.config.workflow import load_config
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.scoring import compute_episode_accuracies
from salnet_train.models.salnet import SalNet
from salnet_train.training.episode_step import EpisodeStep
from salnet_train.training.pretraining_step import PretrainingStep
from salprep.datasets.entries import Entries, Entry
from salprep.io.store import create_store, split_into_blocks
from salprep.io.transforms import split_image
from salprep.runtime.device import configure_process
from salprep.stages.ingest import write_index

CLASS_COUNT = 20
EVALUATION_IMAGES_PER_CLASS = 600
TRAINING_IMAGES_PER_CLASS = 60
EVALUATION_EPISODE_COUNT = 600
WARMUP_STEPS = 2
INTEGER_OPTION_DEFAULTS = {"way": 5, "shot": 1, "query": 5, "size": 84, "steps": 10}
DEFAULT_TABLE_ROWS = (
    "--shot 1 --mixing inter",
    "--shot 5 --mixing intra",
    "--shot 5 --mixing inter",
    "--evaluate --query 15",
)
PRETRAINING_TABLE_ROW = "--pretrain"  # A script that is named with --against lacks this option.


def generate_store(path: Path, size: int, images_per_class: int) -> None:
    """Write a saliency store of random pixels. The timings do not depend on pixel values."""
    entries = [
        Entry("train", str(index // images_per_class), str(index))
        for index in range(CLASS_COUNT * images_per_class)
    ]
    shape = len(entries), size, size, 3
    rng = np.random.default_rng(0)
    with create_store(path, "saliency", {"dataset": "noise", "size": size}) as store:
        write_index(store, Entries(entries))
        store.attrs.update(inputs="", source_size="", form="", skipped_images=0)
        masks = store.create_dataset("masks", shape[:3], np.uint8)
        foregrounds = store.create_dataset("foregrounds", shape, np.uint8)
        backgrounds = store.create_dataset("backgrounds", shape, np.uint8)
        for block in split_into_blocks(foregrounds):
            noise = rng.integers(
                256, size=(block.stop - block.start, size, size, 4), dtype=np.uint8
            )
            masks[block] = noise[..., 3]
            foregrounds[block], backgrounds[block] = split_image(noise[..., :3], noise[..., 3])


def time_steps(run_step: Callable[[int], Tensor], step_count: int) -> float:
    """Return the median duration of `run_step` in seconds, over `step_count` warmed-up calls."""
    durations = []
    for step in range(WARMUP_STEPS + step_count):
        start_time = time.perf_counter()
        run_step(step).cpu()  # Waits for the device.
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations[WARMUP_STEPS:])


def time_evaluation(model: SalNet, reader: StoreReader, args: argparse.Namespace) -> float:
    """Return the seconds per episode of a whole evaluation, including the image encoding."""
    sampler = reader.create_sampler(args.way, args.shot, args.query, seed=0)

    @torch.no_grad()
    def score_episode(episode_index: int) -> Tensor:
        episode = sampler.sample_episodes(1, episode_index)
        support = model.femn.standardize_crops(*reader.read_batch(episode.support))
        query = model.femn.standardize_crops(*reader.read_batch(episode.query))
        return model.eval()(support, query, args.way).logits

    if args.plain:  # Plain episodes share no work, so `args.steps` episodes are representative.
        return time_steps(score_episode, args.steps)
    compute_episode_accuracies(model, reader, sampler.sample_episodes(WARMUP_STEPS))
    start_time = time.perf_counter()
    compute_episode_accuracies(model, reader, sampler.sample_episodes(EVALUATION_EPISODE_COUNT))
    return (time.perf_counter() - start_time) / EVALUATION_EPISODE_COUNT


def create_training_step(
    model: SalNet, reader: StoreReader, args: argparse.Namespace
) -> PretrainingStep | EpisodeStep:
    """Return a full-size pre-training step, or an episodic step of the paper's recipe."""
    if args.pretrain:
        config = load_config({"recipes": {"fast": {"pretraining": {"phases": [{"scale": 1}]}}}})
        return PretrainingStep(model.femn, reader, config.build_pretraining_run(model.method))
    recipes = {"paper": {"episodic": {"queries": args.query}}}
    config = load_config({"recipe": "paper", "way": args.way, "recipes": recipes})
    teacher = deepcopy(model.femn) if args.trir else None
    return EpisodeStep(model, reader, config.build_episodic_run(args.shot), teacher)


def measure_seconds(args: argparse.Namespace, store_path: Path) -> float:
    """Generate a store at `store_path`, and return the seconds per step or per episode."""
    device = torch.device(args.device)
    if not args.plain:
        configure_process()
    method = Method(
        backbone=args.backbone,
        mixing=args.mixing,
        alpha=args.mixing == "inter",
        beta=0.2 * args.trir,
    )
    model = SalNet(method, Backend() if args.plain else select_backend(device), ModelOptions())
    images_per_class = EVALUATION_IMAGES_PER_CLASS if args.evaluate else TRAINING_IMAGES_PER_CLASS
    generate_store(store_path, args.size, images_per_class)
    with StoreReader(store_path, Subset("train"), device, preload=args.resident) as reader:
        model.femn.mean, model.femn.std = reader.compute_pixel_statistics(64)
        model.to(device)
        if args.evaluate:
            return time_evaluation(model, reader, args)
        step = create_training_step(model, reader, args)
        if args.read_only:
            return time_steps(lambda index: step.read_inputs(index)[0], args.steps)
        return time_steps(step, args.steps)


def measure_in_subprocess(script: str, options: list[str]) -> float:
    """Run `script` with `options`, and return the `seconds_per_episode` that it prints."""
    output = subprocess.check_output([sys.executable, script, *options])
    return json.loads(output)["seconds_per_episode"]


def print_table(args: argparse.Namespace) -> None:
    """Print a Markdown table of the median times and ratios for each row of `args.table`."""
    rows = args.table or [*DEFAULT_TABLE_ROWS, *([] if args.against else [PRETRAINING_TABLE_ROW])]
    shared_names = *INTEGER_OPTION_DEFAULTS, "mixing", "device"
    shared_options = [f"--{name}={getattr(args, name)}" for name in shared_names]
    print("| Options | Plain, s | Optimized, s | Ratio |\n|---|---|---|---|")
    for row in rows:
        options = [*shared_options, *row.split()]
        plain_options = options if args.against else [*options, "--plain"]
        measurements = []
        for _ in range(args.pairs):
            plain = measure_in_subprocess(args.against or __file__, plain_options)
            optimized = measure_in_subprocess(__file__, options)
            measurements.append((plain, optimized, plain / optimized))
        plain, optimized, ratio = np.median(measurements, axis=0)
        print(f"| `{row}` | {plain:.3g} | {optimized:.3g} | {ratio:.1f}× |", flush=True)


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in INTEGER_OPTION_DEFAULTS.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--mixing", choices=["none", "intra", "inter"], default="inter")
    parser.add_argument("--backbone", default="", help="as the setting of a method")
    parser.add_argument("--device", default="cpu")
    flag_descriptions = {
        "--evaluate": "time a 600-episode evaluation, including the encoding",
        "--pretrain": "time a pre-training step",
        "--trir": "include TriR's teacher, as the default method does",
        "--read-only": "time only the reading of a step's data",
        "--plain": "use eager float32 PyTorch, without kernels or factorized convolutions",
    }
    for flag, description in flag_descriptions.items():
        parser.add_argument(flag, action="store_true", help=description)
    parser.add_argument(
        "--resident", action=argparse.BooleanOptionalAction, help="preload the store into memory"
    )
    parser.add_argument(
        "--table",
        nargs="*",
        metavar="OPTIONS",
        help="print a table of baseline and SalNet times, with one row per OPTIONS string",
    )
    parser.add_argument(
        "--pairs", type=int, default=5, help="the measurements of each side for a table row"
    )
    parser.add_argument(
        "--against",
        metavar="SCRIPT",
        help="the baseline of --table; it must accept the same options",
    )
    return parser.parse_args()


def main() -> None:
    """Print one measurement as JSON, or the comparison table if --table is passed."""
    args = parse_arguments()
    if args.table is not None:
        print_table(args)
        return
    with tempfile.TemporaryDirectory() as directory:
        seconds = measure_seconds(args, Path(directory) / "store.h5")
    print(json.dumps({"seconds_per_episode": seconds}))


if __name__ == "__main__":
    main()
