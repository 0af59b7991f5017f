"""The detector RFCN: a recurrent fully convolutional network (Wang et al., ECCV 2016)."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from salprep.detectors.classical.contrast_prior import compute_contrast_prior
from salprep.detectors.learned.network import NETWORK_VERSION, SaliencyNetwork
from salprep.detectors.learned.supervision import MaskSupervision
from salprep.detectors.learned.training import Hyperparameters, train_network
from salprep.detectors.learned.training_job import (
    Example,
    read_into_tensor,
    read_network_inputs,
    run_training_job,
)
from salprep.detectors.learned.transforms import resize_bilinear
from salprep.io.hashing import hash_file
from salprep.io.listing import pair_with_masks
from salprep.io.masks import check_mask_polarity, read_mask
from salprep.io.transforms import resize_image
from salprep.learning.checkpoint import Checkpoint

_BACKBONE_STRIDE = 32
_MIN_COARSE_SIZE = 64


class Rfcn(SaliencyNetwork):
    """RFCN's network, which takes an RGB image and a prior map, and runs several times.

    The first pass takes the contrast prior. Each later pass takes the previous pass's prediction.

    Args:
        backbone: The name of a timm model.
        size: The side length of the largest square input, in pixels.
        passes: The number of passes. All but the last run at about half the resolution.
        pretrained: Whether to load the backbone's ImageNet weights.
        version: The version of the network's design, as for `SaliencyNetwork`.
    """

    name = "rfcn"
    in_channels = 4

    def __init__(
        self,
        backbone: str,
        size: int,
        passes: int,
        pretrained: bool,
        version: int = NETWORK_VERSION,
    ) -> None:
        super().__init__(backbone, size, pretrained, version)
        self.pass_count = passes
        self.settings["passes"] = passes

    @property
    def min_pass_size(self) -> int:
        """The side length of the smallest input that `run_pass` receives, in a coarse pass."""
        return _compute_coarse_size(super().min_pass_size)

    def prepare_input(self, image: np.ndarray, size: int) -> np.ndarray:
        """Return `image` and its contrast prior as one (4, size, size) uint8 input."""
        prior = resize_image(compute_contrast_prior(image), size, size)
        return np.concatenate([super().prepare_input(image, size), prior[None]])

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Return the logits of each pass over the (batch, 4, size, size) `inputs`.

        The fourth channel of `inputs` is the prior of the first pass. Each later pass uses the
        previous prediction as its prior. All passes but the last run at about half the resolution.
        """
        rgb, prior = inputs.split(3, dim=1)
        full_size = inputs.shape[2]
        pass_sizes = [_compute_coarse_size(full_size)] * (self.pass_count - 1) + [full_size]
        pass_logits = []
        for size in pass_sizes:
            channels = [resize_bilinear(rgb, (size, size)), resize_bilinear(prior, (size, size))]
            logits = self.run_pass(torch.cat(channels, dim=1))
            pass_logits.append(logits)
            prior = logits.sigmoid()
        return pass_logits


def _compute_coarse_size(size: int) -> int:
    """Return the input size of every pass but the last, given the last pass's input `size`.

    The result is half of `size`, rounded up to a multiple of `_BACKBONE_STRIDE`, and is at least
    `_MIN_COARSE_SIZE`.
    """
    return max(_MIN_COARSE_SIZE, _BACKBONE_STRIDE * math.ceil(size / 2 / _BACKBONE_STRIDE))


def train_rfcn(
    image_directory: Path,
    mask_directory: Path,
    output_path: Path,
    *,
    backbone: str,
    size: int,
    hyperparameters: Hyperparameters,
    teacher_path: Path | None,
    passes: int,
    seed: int,
    skip_bad_images: bool = False,
    keep_checkpoint: bool = False,
) -> None:
    """Train RFCN on images with ground-truth masks, and write its weights.

    Args:
        image_directory: The directory of training images.
        mask_directory: The directory of masks. Each mask has the same relative path as its image,
            with any suffix.
        output_path: The weights file to write.
        backbone: The name of a timm model with ImageNet weights.
        size: The side length of the network's largest input, in pixels.
        hyperparameters: The settings of the training loop.
        teacher_path: The weights file of a trained RFCN network to distil, or None.
        passes: The number of recurrent passes of the network.
        seed: The seed of torch's global random generator.
        skip_bad_images: Whether to skip the pairs in which the image or the mask is unreadable.
        keep_checkpoint: Whether to keep the final checkpoint.

    Raises:
        InputError: A file is unreadable, an image or mask is unpaired, the backbone or the
            teacher is unusable, or training diverges.
    """
    all_examples = pair_with_masks(image_directory, mask_directory)
    check_mask_polarity([mask_path for _, mask_path in all_examples])
    teacher = Rfcn.from_file(teacher_path).move_to_selected_device() if teacher_path else None
    torch.manual_seed(seed)
    network = Rfcn(backbone, size, passes, pretrained=True).move_to_selected_device()

    def read_target(mask_path: Path) -> np.ndarray:
        """Read the mask at `mask_path`, resized to the network's output size, `size // 2`."""
        return resize_image(read_mask(mask_path), size // 2, size // 2)[None]

    def fit_network(examples: Sequence[Example], checkpoint: Checkpoint) -> None:
        """Read the images and masks of `examples`, and train `network` on the pairs."""
        image_paths, mask_paths = zip(*examples, strict=True)
        inputs = read_network_inputs(network, image_paths)
        masks = read_into_tensor(mask_paths, read_target, "masks").to(inputs.device)
        train_network(network, inputs, MaskSupervision(masks), hyperparameters, checkpoint, teacher)

    settings = {
        **asdict(hyperparameters),
        "teacher": hash_file(teacher_path) if teacher_path else None,
        "seed": seed,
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
