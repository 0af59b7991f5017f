"""The preprocessing of a photo, in tensor operations that can be exported to ONNX.

The operations reproduce those of Pillow and OpenCV, including the rounding to whole numbers,
because a small change to a saliency map can change which patches an encoder selects. An image is a
(channels, height, width) float tensor with whole numbers from 0 to 255.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salnet_train.prediction.loading import LoadedModel
from salprep.detectors.learned.input_sizes import select_input_size
from salprep.detectors.learned.network import SaliencyNetwork
from salprep.detectors.upsampling import REGULARIZATION, WINDOW_SIZE
from salprep.io.transforms import resize_image
from salprep.stages.dilation import BLUR_THRESHOLD, create_gaussian_kernel

_LANCZOS_RADIUS = 3


class Preprocessing(nn.Module):
    """Converts a photo to the inputs of `loaded_model`, as `PhotoEncoder` does.

    Args:
        loaded_model: The model whose inputs are computed.
        network: The detector's network. If it is None, the saliency map is all 255.
    """

    def __init__(self, loaded_model: LoadedModel, network: SaliencyNetwork | None) -> None:
        super().__init__()
        self.network = network
        self._sizes = loaded_model.input_sizes
        self._dilation_radii = loaded_model.dilation_radii

    def forward(self, photo: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the arguments of `extract_features` for one (height, width, 3) uint8 `photo`."""
        pixels = photo.permute(2, 0, 1).float()
        sizes = {self._sizes.image, self._sizes.mask}
        image_by_size = {size: resize_lanczos(pixels, size) for size in sizes}
        saliency_map = self._detect_saliency(image_by_size[self._sizes.mask])
        dilated_masks = [_dilate_map(saliency_map, radius) for radius in self._dilation_radii]
        images, masks = (
            planes.permute(1, 2, 0)[None].byte()
            for planes in (
                image_by_size[self._sizes.image],
                torch.cat([saliency_map, *dilated_masks]),
            )
        )
        photo_shapes = torch.stack([torch.ones(1) * side for side in photo.shape[:2]], 1)
        return images, masks, photo_shapes

    def _detect_saliency(self, image: Tensor) -> Tensor:
        """Return the one-channel map of a square `image`, as `network.detect_images` does."""
        network, image_size = self.network, self._sizes.mask
        if network is None:
            return torch.full((1, image_size, image_size), 255.0)
        input_size = select_input_size(image.shape[1:], network.input_sizes, network.version)
        network_image = _resize_square(image, input_size).round()
        (saliency,) = network.compute_saliency(network_image[None] / 255, input_size)
        saliency_map = (255 * saliency).round()
        if input_size < image_size:
            return _upsample_map(saliency_map, network_image, image)
        return _resize_square(saliency_map, image_size).round()


def resize_lanczos(image: Tensor, size: int) -> Tensor:
    """Resize `image` to `size` × `size` pixels, as `resize_to_square` does.

    Like Pillow, this function rounds after each axis. It resizes the width first, unless the height
    shrinks by more than twice as many pixels as the width.
    """
    _, height, width = image.shape
    row_weights, column_weights = (_compute_lanczos_weights(side, size) for side in (height, width))

    def resize_height(planes: Tensor) -> Tensor:
        return (row_weights @ planes).round().clamp(0, 255)

    def resize_width(planes: Tensor) -> Tensor:
        return (planes @ column_weights.T).round().clamp(0, 255)

    return torch.cond(
        height - size > 2 * torch.sym_max(width - size, 0),
        lambda: resize_width(resize_height(image)),
        lambda: resize_height(resize_width(image)),
    )


def _compute_lanczos_weights(input_length: int, output_length: int) -> Tensor:
    """Return the (output_length, input_length) matrix that resizes one axis of an image."""
    input_indices, output_indices = torch.arange(input_length), torch.arange(output_length)[:, None]
    # An offset is the distance between two pixel centres, in pixels of the coarser axis. The
    # numerators are integers, so that they have no rounding error.
    numerators = (2 * input_indices + 1) * output_length - (2 * output_indices + 1) * input_length
    max_length = (torch.ones(1) * input_length).clamp(min=output_length)
    offsets = numerators.abs() / (2 * max_length)
    angles = math.pi * offsets.clamp(min=1e-6)  # The lower limit avoids a division by 0.
    weights = angles.sin() * (angles / _LANCZOS_RADIUS).sin() / angles.square()
    weights = weights * (offsets < _LANCZOS_RADIUS)
    return weights / weights.sum(1, keepdim=True)


def _resize_square(planes: Tensor, size: int) -> Tensor:
    """Resize the square `planes` to `size` × `size` pixels as `resize_image` does, unrounded."""
    input_size = planes.shape[-1]
    if input_size == size:
        return planes
    # Resizing is linear, so resizing one axis of the identity matrix gives the matrix of weights.
    weights = torch.tensor(resize_image(np.eye(input_size, dtype=np.float32), size, input_size))
    return weights @ planes @ weights.T


def _upsample_map(saliency_map: Tensor, small_image: Tensor, image: Tensor) -> Tensor:
    """Enlarge `saliency_map` to the size of `image`, with the guided filter of `upsample_map`.

    `small_image` is `image` at the size of `saliency_map`.
    """
    logits = ((saliency_map + 0.5) / (255.5 - saliency_map)).log()
    mean_colors, mean_logits = _average_windows(small_image), _average_windows(logits)
    logit_covariance = _average_windows(small_image * logits) - mean_colors * mean_logits
    color_covariance = _average_windows(small_image[:, None] * small_image)
    color_covariance = color_covariance - mean_colors[:, None] * mean_colors
    color_covariance = color_covariance + REGULARIZATION * torch.eye(3)[..., None, None]
    # This is Cramer's rule for the symmetric 3×3 system at each pixel.
    cofactors = torch.linalg.cross(color_covariance[[1, 2, 0]], color_covariance[[2, 0, 1]], dim=1)
    slopes = (cofactors * logit_covariance).sum(1) / (cofactors[0] * color_covariance[0]).sum(0)
    intercepts = mean_logits - (slopes * mean_colors).sum(0)
    slopes, intercepts = (
        _resize_square(_average_windows(planes), image.shape[-1]) for planes in (slopes, intercepts)
    )
    return (256 * ((slopes * image).sum(0) + intercepts).sigmoid()).floor().clamp(max=255)


def _average_windows(planes: Tensor) -> Tensor:
    """Replace each value of the (..., height, width) `planes` by the mean of its window."""
    padded_planes = F.pad(planes.flatten(0, -3)[None], [WINDOW_SIZE // 2] * 4, "reflect")
    return F.avg_pool2d(padded_planes, WINDOW_SIZE, stride=1).view_as(planes)


def _dilate_map(saliency_map: Tensor, radius: float) -> Tensor:
    """Dilate the square, one-channel `saliency_map` by `radius`, as `dilate` does."""
    kernel = torch.tensor(create_gaussian_kernel(radius * saliency_map.shape[-1]))
    blurred_mask = (saliency_map[None] > 127).float()
    for kernel_shape in (1, 1, 1, -1), (1, 1, -1, 1):
        blurred_mask = F.conv2d(blurred_mask, kernel.view(kernel_shape), padding="same")
    return 255.0 * (blurred_mask[0] > BLUR_THRESHOLD)
