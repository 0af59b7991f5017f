"""The detector MNL, which learns saliency from multiple noisy labels (Zhang et al., CVPR 2018)."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from salprep.detectors.classical.noisy_labels import compute_noisy_labels
from salprep.detectors.learned.network import SaliencyNetwork
from salprep.detectors.learned.refinement import LabelRefiner
from salprep.detectors.learned.refinement_head import extract_patch_features
from salprep.detectors.learned.supervision import NoisyLabelSupervision
from salprep.detectors.learned.training import Hyperparameters, train_network
from salprep.detectors.learned.training_job import (
    Example,
    read_into_tensor,
    read_network_inputs,
    run_training_job,
)
from salprep.io.hashing import hash_file
from salprep.io.images import read_image
from salprep.io.listing import list_images
from salprep.io.transforms import resize_image
from salprep.learning.checkpoint import Checkpoint


class Mnl(SaliencyNetwork):
    """MNL's network, which makes one pass over an RGB image."""

    name = "mnl"


def train_mnl(
    image_directory: Path,
    output_path: Path,
    *,
    backbone: str,
    size: int,
    hyperparameters: Hyperparameters,
    teacher_path: Path | None,
    variance_step: float,
    refinements: int,
    encoder: str,
    encoder_size: int,
    seed: int,
    skip_bad_images: bool = False,
    keep_checkpoint: bool = False,
) -> None:
    """Train MNL on the maps of four classical detectors, and write its weights.

    Args:
        image_directory: The directory of training images. No ground-truth masks are needed.
        output_path: The weights file to write.
        backbone: The name of a timm model with ImageNet weights.
        size: The side length of the network's largest input, in pixels.
        hyperparameters: The settings of the training loop.
        teacher_path: The weights file of a trained MNL network to distil, or None.
        variance_step: The step size for updating the estimated variance of the label noise. The
            value 0 disables the noise model.
        refinements: The number of rounds of label refinement before training. The value 0 also
            disables refinement during training.
        encoder: The name of the timm model whose features are used to refine the labels.
        encoder_size: The side length of the encoder's input, in pixels.
        seed: The seed of torch's global random generator.
        skip_bad_images: Whether to skip unreadable images.
        keep_checkpoint: Whether to keep the final checkpoint.

    Raises:
        InputError: An image is unreadable, a timm model or the teacher is unusable, or training
            diverges.
    """
    all_examples = [[image_directory / name] for name in list_images(image_directory)]
    teacher = Mnl.from_file(teacher_path).move_to_selected_device() if teacher_path else None
    torch.manual_seed(seed)
    network = Mnl(backbone, size, pretrained=True).move_to_selected_device()

    def fit_network(examples: Sequence[Example], checkpoint: Checkpoint) -> None:
        """Compute or restore the noisy labels of `examples`, and train `network` on the labels."""
        image_paths = [image_path for (image_path,) in examples]
        inputs = read_network_inputs(network, image_paths)
        # Refinement uses a forked random state, so that it does not change the batch order or the
        # augmentation of the training run.
        refiner = None
        if refinements > 0:
            with torch.random.fork_rng():
                features = extract_patch_features(inputs, encoder, encoder_size)
            refiner = LabelRefiner(inputs, features)
        supervision = NoisyLabelSupervision(hyperparameters.epochs, variance_step, refiner)
        # A resumed run restores the labels from the checkpoint, in `train_network`.
        is_resumed = bool(checkpoint.metadata)
        if not is_resumed:
            labels = _compute_initial_labels(image_paths, size // 2).to(inputs.device)
            if refiner is not None:
                with torch.random.fork_rng():
                    labels = refiner.refine_with_head(labels, refinements)
            supervision.set_initial_labels(labels)
        train_network(network, inputs, supervision, hyperparameters, checkpoint, teacher)

    settings = {
        **asdict(hyperparameters),
        "teacher": hash_file(teacher_path) if teacher_path else None,
        "variance_step": variance_step,
        "seed": seed,
        "refinements": refinements,
        "encoder": encoder,
        "encoder_size": encoder_size,
    }
    run_training_job(
        network,
        all_examples,
        fit_network,
        settings,
        output_path,
        skip_bad_images=skip_bad_images,
        keep_checkpoint=keep_checkpoint,
    )


def _compute_initial_labels(image_paths: Sequence[Path], size: int) -> Tensor:
    """Run the four classical detectors on `image_paths`, and resize their maps to `size` pixels.

    Returns:
        A (len(image_paths), 4, size, size) uint8 tensor.
    """

    def compute_image_labels(path: Path) -> np.ndarray:
        labels = compute_noisy_labels(read_image(path))
        return np.stack([resize_image(label, size, size) for label in labels])

    return read_into_tensor(image_paths, compute_image_labels, "labels")
