"""The rejection of photos that belong to no class, on generated embeddings."""

import pytest
import torch
from torch.nn import functional as F

from salnet_train.prediction.novelty import NoveltyDetector

SIZE = 384


@pytest.mark.usefixtures("rng")
@pytest.mark.parametrize("offset", [0, 2], ids=["centred", "shared_offset"])
@pytest.mark.parametrize(("class_count", "shot"), [(2, 1), (2, 3), (20, 3)])
def test_novelty_detector_separates_known_and_unrelated_embeddings(offset, class_count, shot):
    def sample_directions(count):
        return F.normalize(torch.randn(count, SIZE))

    shared_direction, class_means = offset * sample_directions(1), sample_directions(class_count)

    def sample_embeddings(means):
        return F.normalize(shared_direction + means + 0.8 * sample_directions(len(means)))

    labels = torch.arange(class_count).repeat(shot)
    unrelated = sample_embeddings(sample_directions(104))
    detector = NoveltyDetector(sample_embeddings(class_means[labels]), labels, unrelated[:4])

    known_probabilities, _ = detector(sample_embeddings(class_means[labels.repeat(10)]))
    unrelated_probabilities, _ = detector(unrelated[4:])

    assert known_probabilities.min() > 0.5
    assert (unrelated_probabilities < 0.5).float().mean() > 0.9


def test_novelty_detector_groups_copies_within_each_class():
    embeddings = F.normalize(torch.eye(4)[[0, 1, 0, 0, 2]] + 0.01 * torch.eye(5, 4))
    detector = NoveltyDetector(embeddings, torch.tensor([0, 0, 0, 1, 1]), torch.eye(4)[3:])
    assert detector.groups_by_class == [[[0, 2], [1]], [[3], [4]]]


def test_novelty_detector_threshold_ignores_examples_labelled_unknown():
    embeddings, unrelated = (
        F.normalize(torch.eye(6) + torch.eye(6)[[0, 0, 0, 3, 4, 5]].tril(-1)),
        torch.zeros(1, 6),
    )
    expected = NoveltyDetector(embeddings[:3], torch.zeros(3).long(), unrelated).threshold

    detector = NoveltyDetector(embeddings, torch.arange(6) // 3, unrelated, unknown_class_index=1)

    assert detector.threshold == expected > 0.2


def test_novelty_detector_rejects_embedding_that_resembles_only_unknown_example():
    embeddings = torch.eye(4)
    detector = NoveltyDetector(embeddings[:3], torch.arange(3), embeddings[3:], 2)

    known_probabilities, _ = detector(embeddings[:3])

    assert (known_probabilities > 0.5).tolist() == [True, True, False]
