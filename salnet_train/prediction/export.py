"""Export of a few-shot model as an ONNX graph from an episode's images to its logits."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from salnet_train.backends.base import Backend
from salnet_train.models.interface import FewShotModel
from salnet_train.prediction.loading import load_model
from salprep.learning.onnx_export import write_onnx

EXAMPLE_QUERY_COUNT = 3  # torch.export would treat a dimension of 0 or 1 as a constant.


class EpisodeClassifier(nn.Module):
    """Wraps `model` in one `forward` call from an episode's images and masks to its logits."""

    def __init__(self, model: FewShotModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, support: Tensor, support_masks: Tensor, queries: Tensor, query_masks: Tensor
    ) -> Tensor:
        """Return (n, way) logits for (way, shot, ...) `support` images and (n, ...) `queries`."""
        features = self.model.extract_features(support.flatten(0, 1), support_masks.flatten(0, 1))
        support_features = features.support.unflatten(0, (1, *support.shape[:2]))
        prototypes = self.model.process_support_set(support_features)
        query_features = self.model.extract_features(queries, query_masks).query
        return self.model.compute_logits(prototypes, query_features[None])[0]


def export_model(name: str | Path, output_path: Path, way: int, shot: int) -> None:
    """Write the model `name` to `output_path`, for `way` classes of `shot` examples each.

    The graph accepts any number of queries. docs/python.md describes its inputs.

    Raises:
        InputError: If the model `name` does not exist, or `output_path` does not end in .onnx.
    """
    loaded_model = load_model(name, Backend())
    size = loaded_model.input_sizes.nominal
    mask_count = loaded_model.create_masks(np.zeros((1, size, size), np.uint8)).shape[3]
    input_shapes = {
        "support": (way, shot, size, size, 3),
        "support_masks": (way, shot, size, size, mask_count),
        "queries": (EXAMPLE_QUERY_COUNT, size, size, 3),
        "query_masks": (EXAMPLE_QUERY_COUNT, size, size, mask_count),
    }
    inputs = {key: torch.zeros(shape, dtype=torch.uint8) for key, shape in input_shapes.items()}
    module = EpisodeClassifier(loaded_model.model)
    write_onnx(module, inputs, ["queries", "query_masks"], "logits", output_path)
