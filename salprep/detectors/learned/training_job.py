"""The parts of `salprep train` that handle files: reading examples and writing the weights."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from salprep.detectors.learned.network import SaliencyNetwork
from salprep.io.batches import read_batches
from salprep.io.content_hashes import hash_local_model
from salprep.io.hashing import hash_file
from salprep.io.image_validation import filter_readable_groups, report_skipped, validate_images
from salprep.io.images import read_image
from salprep.learning.checkpoint import Checkpoint
from salprep.runtime.progress import track_progress
from salprep.runtime.stage_versions import STAGE_VERSIONS
from salprep.runtime.threads import map_in_threads

# The files of one training example: an image, followed by its mask if the detector uses masks.
type Example = Sequence[Path]

_READ_BATCH_SIZE = 256
# The rest of the GPU memory is needed for the targets, the patch features and the activations.
_MAX_INPUT_MEMORY_FRACTION = 0.1


def run_training_job(
    network: SaliencyNetwork,
    examples: Sequence[Example],
    fit_network: Callable[[Sequence[Example], Checkpoint], None],
    settings: dict[str, Any],
    output_path: Path,
    *,
    skip_bad_images: bool,
    keep_checkpoint: bool,
) -> None:
    """Train `network`, and write its weights to `output_path`.

    Training resumes from a checkpoint that has the same network, settings and example files.

    Args:
        network: The network to train.
        examples: The files of each training example.
        fit_network: A function that takes the readable examples and the checkpoint, and trains
            `network`. The call is skipped if the checkpoint belongs to a finished training run.
        settings: The settings of the training run, which are part of the checkpoint's cache key
            and are saved in the weights file.
        output_path: The weights file to write.
        skip_bad_images: Whether to skip the examples that have an unreadable file.
        keep_checkpoint: Whether to keep the final checkpoint.

    Raises:
        InputError: A file is unreadable and `skip_bad_images` is false, or training diverges.
    """
    paths = [path for example in examples for path in example]
    with validate_images(paths, skip_bad_images) as errors_by_path:
        examples = filter_readable_groups(errors_by_path, examples)
        file_hashes = map_in_threads(_hash_example, examples)
        version = STAGE_VERSIONS["train_detector"]
        cache_key = [version, network.name, network.settings, settings, file_hashes]
        for model_name in network.settings["backbone"], settings.get("encoder", ""):
            cache_key += hash_local_model(model_name)
        checkpoint = Checkpoint(output_path, cache_key)
        if checkpoint.metadata.get("is_finished"):
            checkpoint.restore_state({"network": network})
        else:
            fit_network(examples, checkpoint)
    network.save_weights(output_path, {"images": len(examples), **settings})
    report_skipped(output_path, errors_by_path)
    checkpoint.remove_files(keep_checkpoint)


def read_network_inputs(network: SaliencyNetwork, image_paths: Sequence[Path]) -> Tensor:
    """Read `image_paths` as the (count, in_channels, size, size) uint8 inputs of `network`.

    The result is on the network's GPU if it takes at most `_MAX_INPUT_MEMORY_FRACTION` of the GPU's
    memory, and otherwise on the CPU.
    """

    def read_input(path: Path) -> np.ndarray:
        return network.prepare_input(read_image(path), network.size)

    inputs = read_into_tensor(image_paths, read_input, "images")
    if network.device.type == "cuda":
        gpu_bytes = torch.cuda.get_device_properties(network.device).total_memory
        if inputs.nbytes <= _MAX_INPUT_MEMORY_FRACTION * gpu_bytes:
            return inputs.to(network.device)
    return inputs


def read_into_tensor(
    paths: Sequence[Path], read_array: Callable[[Path], np.ndarray], progress_label: str
) -> Tensor:
    """Call `read_array` on each of `paths` in parallel, and stack the results into one tensor.

    Args:
        paths: The files to read.
        read_array: A function that reads one file. All its results must have the same shape.
        progress_label: The label of the progress bar.

    Returns:
        A tensor whose first dimension indexes `paths`.

    Raises:
        UnreadableImagesError: A file is unreadable. The message lists every unreadable file.
    """
    batches = []
    # Each core already processes one file, so extra BLAS threads would compete for the cores.
    with threadpool_limits(1, "blas"), track_progress(progress_label, len(paths)) as progress_bar:
        for arrays in read_batches(paths, read_array, _READ_BATCH_SIZE):
            batches.append(np.stack(arrays))
            progress_bar.update(len(arrays))
    return torch.from_numpy(np.concatenate(batches))


def _hash_example(example: Example) -> list[str | bool]:
    """Return the hash of each file of `example`, or False for a file without read permission."""
    # A missing permission raises no error here, so that the later read can report the file
    # together with all other unreadable files.
    return [hash_file(path) if os.access(path, os.R_OK) else False for path in example]
