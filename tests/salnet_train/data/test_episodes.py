"""The episode sampler, on a fixed dataset with one class that is too small."""

import numpy as np
import pytest

from salnet_train.config.protocol import Subset
from salnet_train.data.episodes import EpisodeSampler
from salprep.errors import InputError

CLASS_SIZES = {"a": 9, "b": 2, "c": 4, "d": 30}
LABELS = np.repeat(range(len(CLASS_SIZES)), list(CLASS_SIZES.values()))


def create_sampler(role="test", way=3, seed=0):
    photo_ids = np.arange(len(LABELS))
    return EpisodeSampler(
        Subset(role), LABELS, photo_ids, list(CLASS_SIZES), way, shot=1, query_count=3, seed=seed
    )


def test_sample_episodes_returns_distinct_images_of_large_enough_classes():
    episodes = create_sampler().sample_episodes(200)
    for indices in np.concatenate([episodes.support, episodes.query], axis=2):
        assert len(np.unique(indices)) == indices.size
        assert (LABELS[indices] == LABELS[indices[:, :1]]).all()
        assert sorted(LABELS[indices[:, 0]]) == [0, 2, 3]


def test_sample_episodes_with_start_index_continues_same_sequence():
    all_episodes = create_sampler().sample_episodes(9)
    last_episodes = create_sampler().sample_episodes(2, start_index=7)
    np.testing.assert_array_equal(last_episodes.query, all_episodes.query[7:])


def test_sample_episodes_with_other_seed_returns_other_episodes():
    episodes = create_sampler(seed=0).sample_episodes(9)
    other_episodes = create_sampler(seed=1).sample_episodes(9)
    assert not np.array_equal(other_episodes.query, episodes.query)


def test_episode_sampler_with_small_class_lists_it_as_excluded():
    assert create_sampler().excluded_classes == {"b": 2}


def test_episode_sampler_with_too_few_validation_classes_reduces_way():
    assert create_sampler("val", way=5).way == 3


def test_episode_sampler_with_too_few_test_classes_raises_error_that_lists_small_classes():
    expected_message = r"need 4 classes with at least 4 photos.*has 3\..*too few photos: b \(2\)"
    with pytest.raises(InputError, match=expected_message):
        create_sampler(way=4)


@pytest.mark.parametrize("is_excluded", [None, np.zeros(len(LABELS), bool)], ids=["none", "false"])
def test_sample_episodes_without_excluded_images_returns_released_episodes(is_excluded):
    photo_ids = np.arange(len(LABELS))
    photo_ids[15:] = np.repeat(photo_ids[15::3], 3)  # Each photo of class d has three crops.
    sampler = EpisodeSampler(
        Subset("test"), LABELS, photo_ids, list(CLASS_SIZES), 2, 1, 1, 0, is_excluded
    )
    assert np.concatenate(sampler.sample_episodes(3), 2).tolist() == [
        [[3, 2], [11, 13]],
        [[36, 34], [11, 12]],
        [[22, 15], [5, 4]],
    ]


def test_sample_episodes_with_excluded_images_samples_all_and_only_remaining_images():
    indices = np.arange(len(LABELS))
    is_excluded = np.isin(indices, [0, 4, 15, 44])
    sampler = EpisodeSampler(
        Subset("test"), LABELS, indices, list(CLASS_SIZES), 4, 1, 1, 0, is_excluded
    )
    episodes = np.concatenate(sampler.sample_episodes(200), 2)
    assert set(episodes.flat) == set(indices[~is_excluded])
    assert (LABELS[episodes[..., 0]] == LABELS[episodes[..., 1]]).all()
