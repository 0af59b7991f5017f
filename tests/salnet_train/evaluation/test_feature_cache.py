"""The partitioning of episodes, and the cache that encodes each image once."""

import numpy as np
import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.config.protocol import Subset
from salnet_train.config.recipe import ModelOptions
from salnet_train.data.episodes import Episodes, EpisodeSampler
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation import feature_cache
from salnet_train.evaluation.feature_cache import (
    FeatureCache,
    extract_stored_features,
    partition_episodes,
)
from salnet_train.models.interface import Features, create_model


def sample_episodes(class_count, episode_count=2000):
    """Sample 5-way 5-shot episodes from classes of 600 images each, as in miniImageNet."""
    indices = np.arange(600 * class_count)
    class_names = [str(label) for label in range(class_count)]
    sampler = EpisodeSampler(
        Subset("test"), indices // 600, indices, class_names, way=5, shot=5, query_count=15, seed=0
    )
    return sampler.sample_episodes(episode_count)


def create_features(support_bytes, query_bytes):
    """Return the features of one image, with the given sizes."""
    return Features(
        support=torch.empty(1, support_bytes, dtype=torch.uint8),
        query=torch.empty(1, query_bytes, dtype=torch.uint8),
    )


def count_images(episodes):
    return len(np.union1d(episodes.support, episodes.query))


@pytest.mark.parametrize(("dtype", "radius_count"), [(torch.float32, 0), (torch.bfloat16, 2)])
@torch.no_grad()
def test_partition_episodes_keeps_mini_imagenet_test_split_in_one_part(dtype, radius_count):
    method = Method(mixing="intra", dilated=radius_count > 0)
    model = create_model(method, Backend(dtype), ModelOptions(mirrors=True)).eval()
    images = torch.zeros(1, 84, 84, 3, dtype=torch.uint8)
    masks = torch.zeros(1, 84, 84, 1 + radius_count, dtype=torch.uint8)
    parts = partition_episodes(sample_episodes(20), model.extract_features(images, masks))
    assert [count_images(part) for part in parts] == [12_000]


@pytest.mark.parametrize(
    ("max_cache_bytes", "expected_part_lengths"),
    [(55, [5]), (54, [3, 2]), (32, [2, 1, 2]), (1, [1, 1, 1, 1, 1])],
)
def test_partition_episodes_bisects_until_each_part_fits_in_cache(
    monkeypatch, max_cache_bytes, expected_part_lengths
):
    monkeypatch.setattr(feature_cache, "MAX_CACHE_BYTES", max_cache_bytes)
    episodes = Episodes(*np.arange(10).reshape(2, 5, 1, 1))  # Each episode takes 11 bytes.
    parts = partition_episodes(episodes, create_features(support_bytes=10, query_bytes=1))
    assert [len(part.support) for part in parts] == expected_part_lengths
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), episodes)


def test_partition_episodes_with_many_large_features_limits_image_count():
    parts = partition_episodes(sample_episodes(40), create_features(2**14, 2**14))
    assert max(map(count_images, parts)) <= feature_cache.LARGE_IMAGE_COUNT


def test_partition_episodes_with_many_small_features_keeps_one_part():
    parts = partition_episodes(sample_episodes(40), create_features(2**10, 2**10))
    assert len(parts) == 1
    assert count_images(parts[0]) > feature_cache.LARGE_IMAGE_COUNT


@torch.no_grad()
def test_feature_cache_encodes_each_image_once_and_returns_its_features(store_directory):
    model = create_model(Method(network="plain"), Backend()).eval()
    with StoreReader(store_directory / "rbd.h5", Subset("test"), torch.device("cpu")) as reader:
        episodes = reader.create_sampler(3, 1, query_count=2, seed=0).sample_episodes(4)
        expected_support = extract_stored_features(model, reader, episodes.support).support
        expected_query = extract_stored_features(model, reader, episodes.query).query
        batch_sizes = []
        model.femn.foreground.register_forward_hook(
            lambda _module, _inputs, maps: batch_sizes.append(len(maps))
        )
        sample_features = Features(expected_support[:1], expected_query[:1])
        cache = FeatureCache(model, reader, episodes, sample_features)
    assert sum(batch_sizes) == count_images(episodes) < episodes.support.size + episodes.query.size
    actual_support = cache.support.get_features(episodes.support).flatten(0, 2)
    actual_query = cache.query.get_features(episodes.query).flatten(0, 2)
    torch.testing.assert_close(actual_support, expected_support, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(actual_query, expected_query, atol=1e-3, rtol=1e-4)
