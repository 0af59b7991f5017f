"""Time `salnet predict` against a plain timm loop, including start-up.

Each program runs in a separate process. Each model runs twice: first with an empty embedding cache,
and then with the cache that the first run filled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from salnet_train.prediction.cache import clear_cache


def time_python_command(*arguments: object) -> float:
    """Return the seconds that Python takes to run with `arguments`."""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start_time


def main() -> None:
    """Print the seconds of the plain loop, and the seconds and the speedup of each SalNet run."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("support", type=Path, help="the examples, as <class>/<photo>")
    parser.add_argument("query", type=Path, help="the photos to label")
    parser.add_argument("--models", nargs="+", default=["dinov2"], help="values of --model")
    args = parser.parse_args()
    baseline_path = Path(__file__).with_name("photo_baseline.py")
    plain_seconds = time_python_command(baseline_path, args.support, args.query)
    print(f"plain loop: {plain_seconds:.1f} s", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        options = f"--support={args.support}", f"--query={args.query}", f"--out={directory}/a.csv"
        # The Hub's cache must stay where it is, although its default depends on XDG_CACHE_HOME.
        os.environ.update(HF_HOME=HF_HOME, XDG_CACHE_HOME=directory)
        for model in args.models:
            clear_cache()
            for run_name in "first run", "second run":
                command = "-m", "salnet_train", "predict", f"--model={model}", *options
                seconds = time_python_command(*command)
                speedup = plain_seconds / seconds
                print(f"{model}, {run_name}: {seconds:.1f} s, {speedup:.2f}× as fast", flush=True)


if __name__ == "__main__":
    main()
