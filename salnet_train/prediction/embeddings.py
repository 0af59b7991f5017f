"""The encoded photos, which are read from the cache if possible and computed otherwise."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from threading import Lock
from typing import Any

import torch

from salnet_train.backends.selection import select_backend
from salnet_train.prediction.cache import open_cache
from salnet_train.prediction.encoding import EncodedPhoto, PhotoEncoder, PreparedPhoto
from salnet_train.prediction.fingerprint import compute_fingerprint
from salnet_train.prediction.loading import load_model
from salprep.errors import InputError
from salprep.io.batches import UnreadableImagesError, map_collecting_errors
from salprep.io.hashing import hash_file
from salprep.io.photos import Photo
from salprep.runtime.device import select_device
from salprep.runtime.progress import track_progress
from salprep.runtime.threads import map_in_threads

BATCH_SIZE = 16  # The number of photos that are decoded, encoded and then cached together.
# The number of photos that are looked up at once, so that scattered cache misses share a batch.
LOOKUP_SIZE = 256

# Threads may share a classifier, but its encoder must be loaded only once. The lock is not an
# attribute, because a lock cannot be pickled or copied.
_ENCODER_LOCK = Lock()


@dataclass
class _Request:
    """One photo, its cache key, and its result or its read error once either is known."""

    photo: Photo
    key: str | None  # None if the photo is not to be cached.
    result: EncodedPhoto | None = None
    error: InputError | None = None


class EmbeddingSource:
    """Loads a model and its detector, and encodes photos. Photos given as paths are cached.

    The arguments are those of `Classifier`.

    Attributes:
        device: The device that the model is on.
        loaded_model: The model, and the description of its inputs.
        detector: The saliency detector, or None.

    Raises:
        InputError: If the model or the detector cannot be loaded.
    """

    def __init__(
        self,
        model: str | Path,
        detector: str | None,
        settings: dict[str, Any] | None,
        size: int | None,
    ) -> None:
        self._cache = open_cache()
        self.device = select_device()
        # Creating a network consumes random numbers, which must not affect the caller's generator.
        with torch.random.fork_rng(devices=[]):
            self.loaded_model = load_model(model, select_backend(self.device), size, lazy=True)
            self.detector = self.loaded_model.load_detector(detector, settings)
        self._fingerprint = (
            compute_fingerprint(self.loaded_model, self.detector) if self._cache else ""
        )
        self.loaded_model.model.to(self.device)

    @cached_property
    def _encoder(self) -> PhotoEncoder:
        """The encoder, whose weights are loaded only once a photo is missing from the cache."""
        with _ENCODER_LOCK, torch.random.fork_rng(devices=[]):
            self.loaded_model.model.load_pretrained_weights()
            self.loaded_model.model.to(self.device)
        return PhotoEncoder(self.loaded_model, self.detector, self.device)

    def iter_encoded_photos(
        self, photos: Sequence[Photo], progress_label: str, needs_support: bool = False
    ) -> Iterator[EncodedPhoto]:
        """Yield the result for each of `photos` in order, in bounded memory.

        Args:
            photos: The photos to encode.
            progress_label: The label of the progress indicator.
            needs_support: Whether the results must have support features, as examples do.

        Raises:
            UnreadableImagesError: If any photos cannot be read. Nothing is yielded after the first
                such photo, but the readable photos are all cached before the error is raised.
        """
        error_messages = []
        with track_progress(progress_label, len(photos)) as progress_bar:
            for photo_group in batched(photos, LOOKUP_SIZE):
                requests = map_in_threads(self._look_up_photo, photo_group)
                misses = [
                    request
                    for request in requests
                    if request.result is None or (needs_support and request.result.support is None)
                ]
                progress_bar.update(len(requests) - len(misses))
                for batch in batched(misses, BATCH_SIZE):
                    self._encode_requests(batch, needs_support)
                    progress_bar.update(len(batch))
                for request in requests:
                    if request.error or request.result is None:
                        error_messages.append(str(request.error))
                    elif not error_messages:
                        yield request.result
        if error_messages:
            raise UnreadableImagesError(error_messages, len(photos))

    def _compute_key(self, photo: Photo) -> str | None:
        """Return the cache key of `photo`, or None without a cache or a readable file."""
        with suppress(OSError):  # Decoding the photo will report the error.
            if self._cache and isinstance(photo, str | Path) and Path(photo).is_file():
                return f"{self._fingerprint}-{hash_file(Path(photo))}"
        return None

    def _look_up_photo(self, photo: Photo) -> _Request:
        """Return a request for `photo`, which has a result if the photo is in the cache."""
        key = self._compute_key(photo)
        payload = self._cache.read_entry(key) if self._cache and key else None
        return _Request(photo, key, EncodedPhoto.from_bytes(payload) if payload else None)

    def _prepare_photo(self, encoder: PhotoEncoder, request: _Request) -> PreparedPhoto:
        """Return the decoded photo of `request`, and clear its key if the file has changed."""
        prepared_photo = encoder.prepare_photo(request.photo)
        # A file that changed after the lookup must not be cached under its former content's key.
        if self._compute_key(request.photo) != request.key:
            request.key = None
        return prepared_photo

    def _encode_requests(self, requests: Sequence[_Request], needs_support: bool) -> None:
        """Set the `result` or the `error` of each of `requests`, and cache the results."""
        prepare_photo = partial(self._prepare_photo, self._encoder)
        (outcomes,) = map_collecting_errors(requests, prepare_photo, len(requests))
        readable_requests, prepared_photos = [], []
        for request, outcome in zip(requests, outcomes, strict=True):
            if isinstance(outcome, InputError):
                request.error = outcome
            else:
                readable_requests.append(request)
                prepared_photos.append(outcome)
        if not prepared_photos:
            return
        results = self._encoder.encode_photos(prepared_photos, needs_support)
        for request, result in zip(readable_requests, results, strict=True):
            request.result = result
            if self._cache and request.key:
                self._cache.write_entry(request.key, result.serialize_fields())
