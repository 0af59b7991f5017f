"""The computation of photos' features: saliency detection, followed by the model's encoder."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from salnet_train.data.reader import copy_to_device
from salnet_train.models.interface import Features
from salnet_train.prediction.loading import LoadedDetector, LoadedModel
from salnet_train.review.thumbnails import create_photo_thumbnail, create_saliency_thumbnail
from salprep.io.photos import Photo, read_photo
from salprep.io.transforms import resize_to_square
from salprep.runtime.device import apply_float32_request

# Rounding depends on the batch size. Every batch is padded to the size for its device type, so
# that a photo's features do not depend on which other photos were already in the cache.
ENCODER_BATCH_SIZES = {"cpu": 4, "cuda": 16}


class PreparedPhoto(NamedTuple):
    """A decoded photo, in the forms that the model, the detector and the gallery need."""

    image: np.ndarray  # A square uint8 RGB image for the model.
    detector_image: np.ndarray  # A square uint8 RGB image for the detector.
    shape: tuple[int, int]  # The photo's height and width.
    thumbnail: bytes


class EncodedPhoto(NamedTuple):
    """Everything that a classifier needs to know about a photo. The tensors are on the CPU."""

    digest: bytes  # A hash of the model's input image, which identifies the photo.
    query: Tensor
    support: Tensor | None  # It may be None if the photo was not encoded as an example.
    thumbnail: bytes  # A JPEG file.
    saliency_thumbnail: bytes | None  # A JPEG file, or None if there is no detector.

    def serialize_fields(self) -> bytes:
        """Return the fields that are not None as a safetensors file."""
        tensors = {
            name: convert_to_tensor(value) if isinstance(value, bytes) else value.clone()
            for name, value in self._asdict().items()
            if value is not None
        }
        if self.support is not None and torch.equal(self.support, self.query):
            tensors["support_and_query"] = tensors.pop("query")
            del tensors["support"]
        return safetensors.torch.save(tensors)

    @classmethod
    def from_bytes(cls, payload: bytes) -> Self:
        """Create an instance from the result of `serialize_fields`."""
        tensors = safetensors.torch.load(payload)
        if "support_and_query" in tensors:
            tensors["support"] = tensors["query"] = tensors["support_and_query"]
        saliency_thumbnail = tensors.get("saliency_thumbnail")
        return cls(
            convert_to_bytes(tensors["digest"]),
            tensors["query"],
            tensors.get("support"),
            convert_to_bytes(tensors["thumbnail"]),
            None if saliency_thumbnail is None else convert_to_bytes(saliency_thumbnail),
        )


def convert_to_tensor(content: bytes) -> Tensor:
    """Return `content` as a one-dimensional uint8 tensor."""
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def convert_to_bytes(tensor: Tensor) -> bytes:
    """Return the values of the uint8 `tensor` as bytes."""
    return tensor.numpy().tobytes()


@contextmanager
def configure_inference(device: torch.device) -> Iterator[None]:
    """Run the `with` block without gradients, and ignore a caller's autocast on `device`."""
    with torch.no_grad(), torch.autocast(device.type, enabled=False), apply_float32_request():
        yield


class PhotoEncoder:
    """Converts photos to `EncodedPhoto` objects.

    Args:
        loaded_model: The model, which must be on `device`.
        detector: The saliency detector. If it is None, every saliency map is all 255.
        device: The device to compute on.
    """

    def __init__(
        self, loaded_model: LoadedModel, detector: LoadedDetector | None, device: torch.device
    ) -> None:
        self._loaded_model = loaded_model
        self._detector = detector
        self._device = device

    def prepare_photo(self, photo: Photo) -> PreparedPhoto:
        """Decode and resize `photo`, or raise InputError if it is unreadable."""
        sizes = self._loaded_model.input_sizes
        # Decoding at twice the size or more leaves the final downscaling to the Lanczos filter.
        pixels = read_photo(photo, min_size=2 * sizes.nominal)
        image_by_size = {size: resize_to_square(pixels, size) for size in {sizes.image, sizes.mask}}
        return PreparedPhoto(
            image_by_size[sizes.image],
            image_by_size[sizes.mask],
            (pixels.shape[0], pixels.shape[1]),
            create_photo_thumbnail(pixels),
        )

    def encode_photos(
        self, photos: Sequence[PreparedPhoto], needs_support: bool
    ) -> list[EncodedPhoto]:
        """Encode `photos`. Large support features are kept only if `needs_support` is true."""
        detector_images = [photo.detector_image for photo in photos]
        if self._detector:
            saliency_maps = np.asarray(self._detector.detect_images(detector_images))
        else:
            saliency_maps = np.full((len(photos), *detector_images[0].shape[:2]), 255, np.uint8)
        features = self._extract_features(photos, saliency_maps)
        keeps_support = needs_support or features.support.nbytes <= features.query.nbytes
        return [
            EncodedPhoto(
                hashlib.sha256(photo.image.tobytes()).digest(),
                query,
                support if keeps_support else None,
                photo.thumbnail,
                create_saliency_thumbnail(saliency_map, photo.shape) if self._detector else None,
            )
            for photo, saliency_map, support, query in zip(
                photos, saliency_maps, *features, strict=True
            )
        ]

    def _extract_features(
        self, photos: Sequence[PreparedPhoto], saliency_maps: np.ndarray
    ) -> Features:
        """Return the float32 CPU features of `photos`, given their (n, h, w) `saliency_maps`."""
        inputs = (
            np.stack([photo.image for photo in photos]),
            self._loaded_model.create_masks(saliency_maps),
            np.array([photo.shape for photo in photos], np.float32),
        )
        with configure_inference(self._device):
            results = [
                self._loaded_model.model.extract_features(*batch)
                for batch in zip(*map(self._split_into_batches, inputs), strict=True)
            ]
        return Features(
            support=torch.cat([result.support for result in results])[: len(photos)].float().cpu(),
            query=torch.cat([result.query for result in results])[: len(photos)].float().cpu(),
        )

    def _split_into_batches(self, array: np.ndarray) -> Sequence[Tensor]:
        """Copy `array` to the device as batches of equal size, by repeating its last element."""
        batch_size = ENCODER_BATCH_SIZES[self._device.type]
        padding = array[-1:].repeat(-len(array) % batch_size, 0)
        return copy_to_device(np.concatenate([array, padding]), self._device).split(batch_size)
