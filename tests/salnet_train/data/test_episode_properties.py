"""Properties of the episode sampler, checked on seeded random datasets."""

from collections import Counter

import numpy as np
import pytest

from salnet_train.config.protocol import Subset
from salnet_train.data.episodes import EpisodeSampler
from salprep.errors import InputError


@pytest.fixture(params=range(8))
def rng(request):
    return np.random.default_rng(request.param)


def create_random_dataset(rng, photo_counts):
    """Return the label and photo ID of each image, with 1 to 3 images of each photo."""
    photo_labels = np.repeat(np.arange(len(photo_counts)), photo_counts)
    image_counts = rng.integers(1, 4, len(photo_labels))
    photo_ids = np.repeat(np.arange(len(photo_labels)), image_counts)
    return photo_labels[photo_ids], photo_ids


def create_sampler(labels, photo_ids, way, shot, query_count):
    class_names = [str(label) for label in np.unique(labels)]
    return EpisodeSampler(
        Subset("test"), labels, photo_ids, class_names, way, shot, query_count, seed=3
    )


def sample_photo_counts(rng, eligible_class_count, min_photo_count):
    """Return random class sizes, of which `eligible_class_count` are at least `min_photo_count`."""
    eligible_counts = rng.integers(min_photo_count, 14, eligible_class_count)
    small_counts = rng.integers(1, min_photo_count, rng.integers(0, 5))
    return rng.permutation(np.concatenate([eligible_counts, small_counts]))


def test_sample_episodes_with_enough_classes_returns_distinct_classes_and_photos(rng):
    for _ in range(20):
        way, shot, query_count = rng.integers((2, 1, 1), (7, 5, 5))
        photo_counts = sample_photo_counts(rng, rng.integers(way, 12), shot + query_count)
        labels, photo_ids = create_random_dataset(rng, photo_counts)

        episodes = create_sampler(labels, photo_ids, way, shot, query_count).sample_episodes(10)

        assert episodes.support.shape == (10, way, shot)
        assert episodes.query.shape == (10, way, query_count)
        for indices in np.concatenate([episodes.support, episodes.query], axis=2):
            class_labels = labels[indices[:, 0]]
            assert (labels[indices] == class_labels[:, None]).all()
            assert len(np.unique(class_labels)) == way
            assert len(np.unique(photo_ids[indices])) == indices.size


def test_sample_episodes_from_later_episode_index_returns_same_episodes(rng):
    for _ in range(20):
        way, shot, query_count = rng.integers((2, 1, 1), (7, 5, 5))
        photo_counts = sample_photo_counts(rng, rng.integers(way, 12), shot + query_count)
        labels, photo_ids = create_random_dataset(rng, photo_counts)
        sampler_arguments = labels, photo_ids, way, shot, query_count

        all_episodes = create_sampler(*sampler_arguments).sample_episodes(10)
        last_episodes = create_sampler(*sampler_arguments).sample_episodes(3, start_index=7)

        np.testing.assert_array_equal(last_episodes.query, all_episodes.query[7:])


def test_episode_sampler_with_too_few_large_enough_classes_raises_input_error(rng):
    for _ in range(20):
        way, shot, query_count = rng.integers((2, 1, 1), (7, 5, 5))
        photo_counts = sample_photo_counts(rng, rng.integers(1, way), shot + query_count)
        labels, photo_ids = create_random_dataset(rng, photo_counts)
        with pytest.raises(InputError, match=f"need {way} classes"):
            create_sampler(labels, photo_ids, way, shot, query_count)


def test_sample_episodes_with_unequal_class_sizes_selects_classes_uniformly(rng):
    labels = np.repeat(np.arange(6), rng.integers(4, 40, 6))
    sampler = create_sampler(labels, np.arange(len(labels)), way=3, shot=1, query_count=1)

    class_counts = Counter(labels[sampler.sample_episodes(600).support].ravel())

    # Each class is expected in 300 of 600 episodes. The tolerance is four standard deviations.
    assert all(abs(class_counts[label] - 300) < 50 for label in range(6))
