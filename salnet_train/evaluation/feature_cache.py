"""The features of all images in some episodes, extracted once for each image."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from salnet_train.data.episodes import Episodes
from salnet_train.data.reader import StoreReader, copy_to_device
from salnet_train.models.interface import Features, FewShotModel
from salprep.runtime.progress import track_progress

# This fits miniImageNet's test split: in float32 without dilation, or in bfloat16 with dilation.
MAX_CACHE_BYTES = 5 * 2**30
# A cache of more than LARGE_IMAGE_COUNT images is limited to MAX_LARGE_CACHE_BYTES instead, so that
# a large dataset takes little more memory than miniImageNet.
LARGE_IMAGE_COUNT = 15_000
MAX_LARGE_CACHE_BYTES = 2**28


def partition_episodes(episodes: Episodes, sample_features: Features) -> list[Episodes]:
    """Halve `episodes` until the features of each part fit in a cache.

    An image that occurs in several parts is encoded once for each of them.

    Args:
        episodes: The episodes to divide. The parts keep their order.
        sample_features: The features of one image, which give the size of a cache entry.
    """
    support_indices, query_indices = np.unique(episodes.support), np.unique(episodes.query)
    byte_count = len(support_indices) * sample_features.support.nbytes
    byte_count += len(query_indices) * sample_features.query.nbytes
    is_large = len(np.union1d(support_indices, query_indices)) > LARGE_IMAGE_COUNT
    max_bytes = MAX_LARGE_CACHE_BYTES if is_large else MAX_CACHE_BYTES
    if byte_count <= max_bytes or len(episodes.support) == 1:
        return [episodes]
    parts = []
    for support, query in zip(
        np.array_split(episodes.support, 2), np.array_split(episodes.query, 2), strict=True
    ):
        parts += partition_episodes(Episodes(support, query), sample_features)
    return parts


def extract_stored_features(
    model: FewShotModel, reader: StoreReader, indices: np.ndarray
) -> Features:
    """Return the features that `model` gives for the images of `reader` at `indices`."""
    batch = reader.read_batch(indices)
    return model.extract_features(batch.images, batch.masks)


class FeatureTable:
    """The support features or the query features of some images, looked up by image index.

    Args:
        image_indices: The images to hold. They may repeat.
        sample: The (1, ...) features of one image, which give the shape, dtype and device.
    """

    def __init__(self, image_indices: np.ndarray, sample: Tensor) -> None:
        self._image_indices = np.unique(image_indices)
        self._features = sample.new_empty(len(self._image_indices), *sample.shape[1:])

    def insert_batch(self, batch_indices: np.ndarray, features: Tensor) -> None:
        """Store the `features` of those images in `batch_indices` that belong to this table.

        `batch_indices` must be sorted, and must include every image index of the table that lies
        between `batch_indices[0]` and `batch_indices[-1]`.
        """
        start, stop = np.searchsorted(
            self._image_indices, [batch_indices[0], batch_indices[-1] + 1]
        )
        row_indices = np.searchsorted(batch_indices, self._image_indices[start:stop])
        self._features[start:stop] = features[copy_to_device(row_indices, features.device)]

    def get_features(self, image_indices: np.ndarray) -> Tensor:
        """Return the features of `image_indices`, as (*image_indices.shape, ...)."""
        row_indices = np.searchsorted(self._image_indices, image_indices)
        return self._features[copy_to_device(row_indices, self._features.device)]


class FeatureCache:
    """The support features of the support images, and the query features of the query images.

    Args:
        model: The model that extracts the features.
        reader: The reader that `episodes` index.
        episodes: The episodes whose images are encoded.
        sample_features: The features of one image.
        query_reader: The reader of the query images, if they differ from the images of `reader`.
    """

    def __init__(
        self,
        model: FewShotModel,
        reader: StoreReader,
        episodes: Episodes,
        sample_features: Features,
        query_reader: StoreReader | None = None,
    ) -> None:
        self.support = FeatureTable(episodes.support, sample_features.support)
        self.query = FeatureTable(episodes.query, sample_features.query)
        if query_reader is None:
            all_indices = np.union1d(episodes.support, episodes.query)
            for indices, features in _iter_features(model, reader, all_indices):
                self.support.insert_batch(indices, features.support)
                self.query.insert_batch(indices, features.query)
        else:
            for indices, features in _iter_features(model, reader, np.unique(episodes.support)):
                self.support.insert_batch(indices, features.support)
            for indices, features in _iter_features(model, query_reader, np.unique(episodes.query)):
                self.query.insert_batch(indices, features.query)


def _iter_features(
    model: FewShotModel, reader: StoreReader, indices: np.ndarray
) -> Iterator[tuple[np.ndarray, Features]]:
    """Encode the images at `indices` in batches, and yield each batch's indices and features."""
    batch_size = model.get_image_batch_size(reader.metadata.size, reader.device)
    batches = np.split(indices, range(batch_size, len(indices), batch_size))
    for batch_indices in track_progress("encode", len(batches), batches):
        yield batch_indices, extract_stored_features(model, reader, batch_indices)
