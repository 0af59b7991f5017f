"""The baseline of the photo benchmarks: DINOv2's class token, as timm's examples compute it.

As a script, this module only encodes the photos in the given directories, so that it can be timed.
"""

import sys
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from salprep.io.listing import list_images

ENCODER_NAME = "vit_small_patch14_reg4_dinov2.lvd142m"
IMAGE_SIZE = 224
BATCH_SIZE = 16


def compute_baseline_embeddings(paths: Sequence[Path]) -> np.ndarray:
    """Return the unit-length float32 embedding of a centre crop of each of `paths`."""
    model = timm.create_model(ENCODER_NAME, True, img_size=IMAGE_SIZE, num_classes=0).eval()
    overrides = {"input_size": (3, IMAGE_SIZE, IMAGE_SIZE)}
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model, overrides))
    batch_embeddings = []
    with torch.inference_mode():
        for batch in batched(paths, BATCH_SIZE):
            images = torch.stack([transform(Image.open(path).convert("RGB")) for path in batch])
            batch_embeddings.append(model(images))
    return torch.nn.functional.normalize(torch.cat(batch_embeddings)).numpy()


if __name__ == "__main__":
    compute_baseline_embeddings(
        [Path(argument, name) for argument in sys.argv[1:] for name in list_images(Path(argument))]
    )
