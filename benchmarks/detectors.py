"""Time `salprep detect` in new processes, and print Markdown tables of the medians.

PHOTOS is any directory of photos. The benchmark resizes them to the sizes that it times. The sides
of each comparison run in alternation.
"""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from salprep.detectors import DETECTORS
from salprep.io.images import read_image
from salprep.io.listing import list_images
from salprep.io.transforms import convert_to_uint8, resize_image

CHECKOUT_DIRECTORY = Path(__file__).resolve().parents[1]
SOURCE_PHOTO_COUNT = 20
REPETITION_COUNT = 3
LARGE_SHAPE = 3000, 4000
# The number of photos in a directory, for each (height, width).
RBD_PHOTO_COUNTS = {(84, 84): 2000, (300, 400): 200}
REFERENCE_PHOTO_COUNTS = {(84, 84): 60, (300, 400): 20}
COST_PHOTO_COUNTS = {(84, 84): 400, LARGE_SHAPE: 20}

# A child process inherits its parent's peak memory. This script uses little memory, so launching
# the command from it keeps the benchmark's own memory out of the measurement.
MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_photos(photos: list[np.ndarray], shape: tuple[int, int], count: int, root: Path) -> Path:
    """Write `count` JPEG files of `shape` into a new subdirectory of `root`, and return it."""
    directory = Path(tempfile.mkdtemp(dir=root))
    for index, photo in enumerate(photos[:count]):
        pixels = resize_image(photo, *shape)
        if shape == LARGE_SHAPE:
            # An enlarged photo is smooth, and would decode faster than a camera's. Noise from 0 to
            # 7 is therefore added, after clipping the pixels at 248 so that the sum fits in uint8.
            noise = np.random.default_rng(0).integers(8, size=pixels.shape, dtype=np.uint8)
            pixels = pixels.clip(0, 248) + noise
        Image.fromarray(pixels).save(directory / f"{index}.jpg", quality=92)
    for index in range(len(photos), count):
        shutil.copy(directory / f"{index % len(photos)}.jpg", directory / f"{index}.jpg")
    return directory


def measure_python(arguments: Sequence[str], checkout: Path = CHECKOUT_DIRECTORY) -> np.ndarray:
    """Run Python with `arguments` in `checkout`, and return the seconds and the peak gigabytes."""
    command = [sys.executable, "-c", MEASUREMENT_SCRIPT, sys.executable, *arguments]
    seconds, peak_kibibytes = map(float, subprocess.check_output(command, cwd=checkout).split())
    return np.array([seconds, peak_kibibytes * 1024 / 1e9])


def measure_detect(name: str, directory: Path, checkout: Path = CHECKOUT_DIRECTORY) -> np.ndarray:
    """Return the result of `measure_python` for the detector `name` on `directory`."""
    with tempfile.TemporaryDirectory() as map_directory:
        arguments = ["-m", "salprep", "detect", name, str(directory), map_directory]
        return measure_python(arguments, checkout)


def measure_reference(detect_image: Callable[[np.ndarray], np.ndarray], directory: Path) -> float:
    """Return the mean seconds per photo in `directory` to read, run `detect_image` and write."""
    photo_paths = list(directory.iterdir())
    with tempfile.TemporaryDirectory() as map_directory:
        start_time = time.perf_counter()
        for path in photo_paths:
            saliency = detect_image(np.asarray(Image.open(path)))
            Image.fromarray(convert_to_uint8(saliency)).save(f"{map_directory}/{path.stem}.png")
        return (time.perf_counter() - start_time) / len(photo_paths)


def compute_medians(measurements: Sequence[Callable[[], object]]) -> list[np.ndarray]:
    """Call `measurements` in alternation, and return the median of each function's results."""
    # The median also discards a first repetition that is slow because it compiles the kernels.
    repetitions = [[measure() for measure in measurements] for _ in range(REPETITION_COUNT)]
    return [np.median(results, axis=0) for results in zip(*repetitions, strict=True)]


def print_startup_table(photos: list[np.ndarray], root: Path) -> None:
    """Compare RFCN on one 12-megapixel photo with importing torch."""
    directory = write_photos(photos, LARGE_SHAPE, 1, root)
    (import_seconds, _), (detect_seconds, _) = compute_medians(
        [
            partial(measure_python, ["-c", "import torch"]),
            partial(measure_detect, "rfcn", directory),
        ]
    )
    print("| `import torch`, s | `rfcn` on one photo, s | Ratio |\n|---|---|---|")
    print(
        f"| {import_seconds:.2f} | {detect_seconds:.2f} | {detect_seconds / import_seconds:.2f}× |"
    )


def print_rbd_table(photos: list[np.ndarray], root: Path, reference_path: str) -> None:
    """Compare RBD with the function `rbd` in `reference_path`, on one core.

    Both sides read and write their files. The reference's time never includes its start-up. This
    process remains restricted to one core afterwards.
    """
    reference_detector = runpy.run_path(reference_path)["rbd"]
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    threadpool_limits(1)
    print("\n| RBD, ms per image | Reference | SalNet | Ratio | With start-up | Ratio |")
    print("|---|---|---|---|---|---|")
    for shape, count in RBD_PHOTO_COUNTS.items():
        reference_directory = write_photos(photos, shape, REFERENCE_PHOTO_COUNTS[shape], root)
        reference_seconds, (first_seconds, _), (total_seconds, _) = compute_medians(
            [
                partial(measure_reference, reference_detector, reference_directory),
                partial(measure_detect, "rbd", write_photos(photos, shape, 1, root)),
                partial(measure_detect, "rbd", write_photos(photos, shape, count, root)),
            ]
        )
        cells = [f"{count:,} images of {shape[1]}×{shape[0]}", f"{1000 * reference_seconds:.1f}"]
        for seconds in (total_seconds - first_seconds) / (count - 1), total_seconds / count:
            cells += [f"{1000 * seconds:.2f}", f"{reference_seconds / seconds:.1f}×"]
        print(f"| {' | '.join(cells)} |")


def print_cost_table(photos: list[np.ndarray], root: Path, checkouts: list[Path]) -> None:
    """Print each detector's time and memory, with one row for each of `checkouts`."""
    print("| Detector | Photos | Checkout | First photo, s | Each further photo, ms | Peak GB |")
    print("|---|---|---|---|---|---|")
    for shape, count in COST_PHOTO_COUNTS.items():
        directories = [write_photos(photos, shape, size, root) for size in (1, count)]
        for name in DETECTORS:
            medians = compute_medians(
                [
                    partial(measure_detect, name, directory, checkout)
                    for checkout in checkouts
                    for directory in directories
                ]
            )
            for checkout, one_photo, all_photos in zip(
                checkouts, medians[::2], medians[1::2], strict=True
            ):
                (first_seconds, _), (total_seconds, peak_gigabytes) = one_photo, all_photos
                further_seconds = (total_seconds - first_seconds) / (count - 1)
                print(
                    f"| `{name}` | {count} of {shape[1]}×{shape[0]} | {checkout.name} "
                    f"| {first_seconds:.2f} | {1000 * further_seconds:.1f} | {peak_gigabytes:.2f} |"
                )


def main() -> None:
    """Run the benchmark with the arguments of this process."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photo_directory", type=Path, metavar="PHOTOS", help="a directory of photos"
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--reference",
        metavar="SCRIPT",
        help="instead of the table of time and memory, compare the start-up with importing torch, "
        "and compare RBD with the function rbd(image) in SCRIPT, which returns values from 0 to 1",
    )
    modes.add_argument(
        "--against", type=Path, metavar="CHECKOUT", help="also measure another checkout of SalNet"
    )
    arguments = parser.parse_args()
    photo_names = list_images(arguments.photo_directory)[:SOURCE_PHOTO_COUNT]
    photos = [read_image(arguments.photo_directory / name) for name in photo_names]
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        if arguments.reference:
            print_startup_table(photos, root)
            print_rbd_table(photos, root, arguments.reference)
        else:
            other_checkouts = [arguments.against.resolve()] if arguments.against else []
            print_cost_table(photos, root, [*other_checkouts, CHECKOUT_DIRECTORY])


if __name__ == "__main__":
    main()
