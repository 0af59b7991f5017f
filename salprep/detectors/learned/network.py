"""The base class of the learned detectors."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salprep.detectors import Detector
from salprep.detectors.learned.backbone import Backbone
from salprep.detectors.learned.calibration import calibrate_logits
from salprep.detectors.learned.decoder import Decoder
from salprep.detectors.learned.detail_stem import DetailStem
from salprep.detectors.learned.input_sizes import list_input_sizes, select_input_size
from salprep.detectors.learned.transforms import resize_bilinear, standardize_rgb
from salprep.detectors.upsampling import upsample_map
from salprep.io.transforms import convert_to_uint8, resize_image
from salprep.learning.weights import read_weights, write_weights
from salprep.runtime.device import autocast, select_device
from salprep.runtime.threads import map_in_threads

NETWORK_VERSION = 2

_GPU_BATCH_SIZE = 16
# The number of pixels in a CPU batch. Larger inputs get a smaller batch size, which limits the time
# that is spent on padding an incomplete batch.
_CPU_BATCH_PIXELS = 16 * 128**2


class SaliencyNetwork(nn.Module):
    """A fully convolutional network, made of a backbone and a decoder, that predicts saliency.

    Args:
        backbone: The name of a timm model.
        size: The side length of the largest square input, in pixels.
        pretrained: Whether to load the backbone's ImageNet weights.
        version: The version of the network's design. Version 1 has no `DetailStem`, its maps are
            not calibrated, and its input sizes differ from version 2's if `size` is above 224.

    Attributes:
        name: The detector's key in `DETECTORS`. The name is saved in weights files.
        in_channels: The number of channels that `prepare_input` returns.
        settings: The constructor's arguments except `pretrained`. They are saved in weights files.
        input_sizes: The side lengths at which the network is trained and run, in descending order.
        use_autocast: Whether to compute in bfloat16 on hardware that supports it natively.
    """

    name: ClassVar[str]
    in_channels: ClassVar[int] = 3

    def __init__(
        self, backbone: str, size: int, pretrained: bool, version: int = NETWORK_VERSION
    ) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {"backbone": backbone, "size": size, "version": version}
        self.size = size
        self.version = version
        self.input_sizes = list_input_sizes(size, version)
        self.use_autocast = True
        self.backbone = Backbone(backbone, self.min_pass_size, size, self.in_channels, pretrained)
        level_channels = self.backbone.level_channels
        if version > 1 and self.backbone.fixed_size:
            self.input_sizes = [size]  # The backbone would enlarge any smaller input again.
        # Only a plain vision transformer has the same number of channels at every level.
        needs_detail_stem = version > 1 and len(set(level_channels)) == 1
        self.detail_stem = DetailStem(self.in_channels) if needs_detail_stem else None
        if self.detail_stem:
            level_channels = [*level_channels[:2], *self.detail_stem.level_channels]
        self.decoder = Decoder(level_channels)
        # Training uses evaluation mode too, so that no output depends on the rest of its batch.
        self.eval()

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Create a network on the CPU from the weights file at `path`.

        Raises:
            InputError: The file is corrupt, or holds the weights of another detector.
        """
        state, settings = read_weights(path, cls.name)
        # The constructor samples initial weights. Forking leaves the caller's random state intact.
        with torch.random.fork_rng(devices=[]):
            # The weights files of version 1 do not store a version.
            network = cls(**{"version": 1} | settings["network"], pretrained=False)
        network.load_state_dict(state)
        return network

    @classmethod
    def load_detector(cls, weights: Path) -> Detector:
        """Return a detector that runs the network in the file `weights`, on a GPU if possible."""
        return cls.from_file(weights).move_to_selected_device().detect_images

    @property
    def device(self) -> torch.device:
        """The device that holds the parameters."""
        return next(self.parameters()).device

    @property
    def min_pass_size(self) -> int:
        """The side length of the smallest input that `run_pass` receives."""
        return self.input_sizes[-1]

    def move_to_selected_device(self) -> Self:
        """Move the network to `select_device()` in channels-last format, and return the network."""
        return self.to(select_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    def save_weights(self, path: Path, training_metadata: dict[str, object]) -> None:
        """Write the weights to `path` as float16, with the settings and `training_metadata`."""
        state = {
            key: tensor.half() if tensor.is_floating_point() else tensor
            for key, tensor in self.state_dict().items()
        }
        metadata = {"network": self.settings, "training": training_metadata}
        write_weights(path, self.name, state, metadata)

    def prepare_input(self, image: np.ndarray, size: int) -> np.ndarray:
        """Convert a (height, width, 3) uint8 `image` to a (in_channels, size, size) uint8 input."""
        return resize_image(image, size, size).transpose(2, 0, 1)

    def run_pass(self, inputs: Tensor) -> Tensor:
        """Run the backbone and the decoder once.

        Args:
            inputs: A (batch, in_channels, size, size) tensor with values from 0 to 1.

        Returns:
            (batch, 1, height, width) float32 logits, with about half the side length of `inputs`.
        """
        # Operations on each channel are slow if the three or four channels are interleaved.
        rgb, extra_channels = inputs.contiguous().tensor_split([3], dim=1)
        standardized = torch.cat([standardize_rgb(rgb), extra_channels], dim=1)
        with autocast(inputs.device) if self.use_autocast else nullcontext():
            levels = self.backbone(standardized)
            if self.detail_stem:
                levels = [*levels[:2], *self.detail_stem(standardized)]
            return self.decoder(levels).float()

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Return the logits of each pass over `inputs`. The last pass gives the prediction."""
        return [self.run_pass(inputs)]

    def compute_saliency(self, inputs: Tensor, output_size: int, calibrate: bool = True) -> Tensor:
        """Return the saliency of one batch of `inputs`, which are from 0 to 1.

        `predict_saliency` describes the other arguments and the result.
        """
        logits = self(inputs)[-1]
        if calibrate and self.version > 1:
            logits = calibrate_logits(logits)
        return resize_bilinear(logits, (output_size, output_size)).sigmoid()

    @torch.no_grad()
    def predict_saliency(self, inputs: Tensor, output_size: int, calibrate: bool = True) -> Tensor:
        """Predict the saliency of any number of prepared inputs.

        Args:
            inputs: A (count, in_channels, size, size) uint8 tensor.
            output_size: The side length of the maps, in pixels.
            calibrate: Whether to apply `calibrate_logits`, which training does not.

        Returns:
            A (count, 1, output_size, output_size) tensor with values from 0 to 1, on the device of
            `inputs`.
        """
        cpu_batch_size = max(1, _CPU_BATCH_PIXELS // inputs.shape[2] ** 2)
        batch_size = _GPU_BATCH_SIZE if self.device.type == "cuda" else cpu_batch_size
        saliency_batches = []
        for batch in inputs.split(batch_size):
            # Pad the batch to `batch_size`. The same kernels then run for any number of inputs, so
            # a map does not depend on the other inputs.
            padding = (0, 0, 0, 0, 0, 0, 0, batch_size - len(batch))
            padded_batch = F.pad(batch, padding).to(self.device) / 255
            saliency = self.compute_saliency(padded_batch, output_size, calibrate)
            saliency_batches.append(saliency[: len(batch)].to(inputs.device))
        return torch.cat(saliency_batches)

    def detect_images(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Compute the saliency map of each image.

        Args:
            images: (height, width, 3) uint8 RGB images, which may differ in size.

        Returns:
            A (height, width) uint8 map for each image.
        """
        sizes = [
            select_input_size(image.shape[:2], self.input_sizes, self.version) for image in images
        ]
        inputs = map_in_threads(
            lambda index: self.prepare_input(images[index], sizes[index]), range(len(images))
        )
        # The images that have the same input size are stacked and predicted together.
        maps_by_index: dict[int, np.ndarray] = {}
        for size in set(sizes):
            indices = [index for index in range(len(images)) if sizes[index] == size]
            batch = torch.from_numpy(np.stack([inputs[index] for index in indices]))
            maps = convert_to_uint8(self.predict_saliency(batch, size)[:, 0].numpy())
            maps_by_index.update(zip(indices, maps, strict=True))
        return map_in_threads(
            lambda index: upsample_map(maps_by_index[index], images[index]), range(len(images))
        )
