"""Export of a detector's network as an ONNX model."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from salprep.detectors import BUNDLED_WEIGHTS_DIRECTORY, DETECTORS, resolve_detector_settings
from salprep.detectors.learned.network import SaliencyNetwork
from salprep.errors import InputError
from salprep.learning.onnx_export import write_onnx

_INPUT_NAME = "planes"
_OUTPUT_NAME = "saliency"
# The documented shapes of an exported model must not change when the bundled weights do.
_BUNDLED_WEIGHTS_INPUT_SIZE = 224


class _ExportedNetwork(nn.Module):
    """A wrapper that adds the pre- and post-processing of `network` to the exported graph."""

    def __init__(self, network: SaliencyNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        """Map uint8 `inputs` to (batch, size, size) saliency maps with values from 0 to 1."""
        return self.network.compute_saliency(inputs / 255, inputs.shape[2])[:, 0]


def export_detector(
    name: str, output_path: Path, settings: dict[str, Any] | None = None, size: int | None = None
) -> None:
    """Write the network of a learned detector as a float32 ONNX model.

    The model's input `planes` is a (batch, in_channels, size, size) uint8 tensor. Its output
    `saliency` is a (batch, size, size) tensor with values from 0 to 1.

    Args:
        name: The detector's key in `DETECTORS`.
        output_path: The `.onnx` file to write.
        settings: The detector's settings that differ from the defaults.
        size: The side length of the model's input, which must be one of the network's input sizes.
            The default is 224 for the bundled weights, and the largest size for other weights.

    Raises:
        InputError: The detector has no network, its weights cannot be read, `size` is unsupported,
            or `output_path` does not end in `.onnx`.
    """
    network_classes = {
        key: spec.network_class for key, spec in DETECTORS.items() if spec.network_class
    }
    if name not in network_classes:
        raise InputError(
            f"The detector {name} has no network to export. "
            f"Choose one of the learned detectors: {', '.join(network_classes)}."
        )
    weights_path = resolve_detector_settings(name, settings)["weights"]
    network = resolve_name(network_classes[name]).from_file(weights_path)
    network.use_autocast = False
    if size is None:
        is_bundled = weights_path.parent == BUNDLED_WEIGHTS_DIRECTORY
        size = _BUNDLED_WEIGHTS_INPUT_SIZE if is_bundled else network.size
    if size not in network.input_sizes:
        raise InputError(
            f"Expected --size to be one of the network's input sizes, {network.input_sizes}, but "
            f"got {size}."
        )
    # The example's batch size is 2, because torch.export treats a dimension of size 1 as constant.
    example_batch = torch.zeros(2, network.in_channels, size, size).byte()
    example_inputs = {_INPUT_NAME: example_batch}
    write_onnx(_ExportedNetwork(network), example_inputs, [_INPUT_NAME], _OUTPUT_NAME, output_path)
