"""Seeded sampling of few-shot episodes. This module does not import torch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from salnet_train.config.protocol import Subset
from salprep.datasets.entries import SPLITS
from salprep.errors import InputError

MIN_VALIDATION_WAY = 2


class Episodes(NamedTuple):
    """The image indices of some episodes, relative to the subset that they were sampled from."""

    support: np.ndarray  # (episodes, way, shot)
    query: np.ndarray  # (episodes, way, queries)


def find_small_classes(
    subset: Subset, class_sizes: Mapping[str, int], way: int, shot: int, query_count: int
) -> dict[str, int]:
    """Return the entries of `class_sizes` with fewer than `shot + query_count` photos.

    Raises:
        InputError: If `subset` has fewer than `way` classes with enough photos. A validation subset
            needs only MIN_VALIDATION_WAY, because validation reduces `way` to its class count.
    """
    min_size = shot + query_count
    small_classes = {name: size for name, size in class_sizes.items() if size < min_size}
    usable_count = len(class_sizes) - len(small_classes)
    required_count = MIN_VALIDATION_WAY if subset.role == "val" else way
    if usable_count < required_count:
        details = ""
        if small_classes:
            details = f" These classes have too few photos: {format_class_sizes(small_classes)}."
        raise InputError(
            f"{way}-way {shot}-shot episodes with queries={query_count} need {required_count} "
            f"classes with at least {min_size} photos each, but the {subset.name} split has "
            f"{usable_count}.{details} Add photos, or reduce the settings `way` or `shots`, or "
            "the recipe's `queries`. To label photos from just a few examples, use "
            "`salnet predict`."
        )
    return small_classes


def format_class_sizes(class_sizes: Mapping[str, int]) -> str:
    """Format `class_sizes` as "robin (3), wren (1)"."""
    return ", ".join(f"{name} ({size})" for name, size in class_sizes.items())


def select_evenly_spaced_indices(total_count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` distinct, evenly spaced indices below `total_count`."""
    return np.linspace(0, total_count - 1, min(max_count, total_count)).astype(int)


class EpisodeSampler:
    """Samples episodes deterministically: each depends only on its index and on the arguments.

    Args:
        subset: The subset to sample from. Its role is part of the seed.
        labels: The class index of each image.
        photo_ids: The ID of the photo that each image was cropped from. Images with equal IDs must
            be consecutive, and an episode contains at most one image of each photo.
        class_names: The name of each class index.
        way: The number of classes in an episode.
        shot: The number of support images of each class.
        query_count: The number of query images of each class.
        seed: The seed of the sequence of episodes.
        is_excluded: Whether each image must never be sampled. By default, no image is excluded.

    Attributes:
        excluded_classes: The number of photos of each class that is too small to be sampled.

    Raises:
        InputError: If too few classes are large enough.
    """

    def __init__(
        self,
        subset: Subset,
        labels: np.ndarray,
        photo_ids: np.ndarray,
        class_names: Sequence[str],
        way: int,
        shot: int,
        query_count: int,
        seed: int,
        is_excluded: np.ndarray | None = None,
    ) -> None:
        self._image_indices = np.arange(len(labels))
        if is_excluded is not None:
            self._image_indices = self._image_indices[~is_excluded]
        # Each photo's images begin at an offset into `_image_indices`.
        _, self._photo_offsets, self._image_counts = np.unique(
            photo_ids[self._image_indices], return_index=True, return_counts=True
        )
        photo_labels = labels[self._image_indices[self._photo_offsets]]
        photos_by_class = {
            name: np.flatnonzero(photo_labels == label) for label, name in enumerate(class_names)
        }
        class_sizes = {name: len(photos) for name, photos in photos_by_class.items()}
        self.excluded_classes = find_small_classes(subset, class_sizes, way, shot, query_count)
        self._class_photos = [
            photos for name, photos in photos_by_class.items() if name not in self.excluded_classes
        ]
        self.way = min(way, len(self._class_photos))
        self.shot = shot
        self.query_count = query_count
        self._seed = seed, SPLITS.index(subset.role)

    def sample_episodes(self, episode_count: int, start_index: int = 0) -> Episodes:
        """Return `episode_count` consecutive episodes, beginning with episode `start_index`."""
        episode_indices = range(start_index, start_index + episode_count)
        image_indices = np.array([self._sample_episode(index) for index in episode_indices])
        return Episodes(image_indices[..., : self.shot], image_indices[..., self.shot :])

    def _sample_episode(self, episode_index: int) -> np.ndarray:
        """Return the (way, shot + query_count) image indices of episode `episode_index`."""
        rng = np.random.default_rng((*self._seed, episode_index))
        labels = rng.choice(len(self._class_photos), self.way, replace=False)
        photo_count = self.shot + self.query_count
        photos = np.array(
            [rng.choice(self._class_photos[label], photo_count, replace=False) for label in labels]
        )
        # A photo may have several consecutive images, of which one is selected at random.
        offsets = self._photo_offsets[photos] + rng.integers(self._image_counts[photos])
        return self._image_indices[offsets]
