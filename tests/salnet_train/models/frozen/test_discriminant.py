"""The discriminant, on generated descriptors."""

import pytest
import torch
from torch.nn import functional as F

from salnet_train.models.frozen import discriminant
from salnet_train.models.frozen.descriptors import PART_COUNT, compute_part_similarities
from salnet_train.models.frozen.discriminant import Discriminant

pytestmark = pytest.mark.usefixtures("rng")

SIZE = 48


def sample_directions(count):
    return F.normalize(torch.randn(count, SIZE))


def create_descriptors(means, noise, backgrounds=None):
    """Return descriptors whose pooled embeddings and parts are noisy copies of `means`."""
    pooled = F.normalize(means + noise * sample_directions(len(means)))[:, None]
    parts = F.normalize(pooled + 0.05 * torch.randn(len(means), PART_COUNT, SIZE), dim=2)
    backgrounds = torch.zeros_like(means) if backgrounds is None else backgrounds
    return torch.cat([pooled, parts / PART_COUNT, backgrounds[:, None]], 1)


def compute_accuracy(examples, labels, queries, query_labels, unlabelled=None):
    logits = Discriminant(examples, F.one_hot(labels).float(), 1, unlabelled)(queries)
    return (logits.argmax(1) == query_labels).float().mean().item()


def test_part_similarity_ignores_order_of_parts():
    parts = F.normalize(torch.randn(2, PART_COUNT, SIZE), dim=2) / PART_COUNT
    similarities = compute_part_similarities(parts, parts.flip(1))
    assert similarities.diagonal().tolist() == pytest.approx([1, 1])
    assert similarities[0, 1] == pytest.approx(similarities[1, 0])
    assert similarities[0, 1] < 0.5


def test_discriminant_with_background_features_is_not_misled_by_swapped_backgrounds():
    objects, backgrounds, labels = sample_directions(5), sample_directions(5), torch.arange(5)
    queries = create_descriptors(objects + 1.5 * backgrounds.roll(1, 0), 0.2)
    examples = create_descriptors(objects + 1.5 * backgrounds, 0.2, backgrounds)
    assert compute_accuracy(examples, labels, queries, labels) == 1

    examples[:, -1] = 0
    assert compute_accuracy(examples, labels, queries, labels) == 0


@pytest.mark.parametrize("query_counts", [[30] * 5, [100, 20, 5, 0, 0]], ids=["even", "uneven"])
def test_discriminant_with_unlabelled_photos_is_more_accurate(query_counts):
    labels = torch.arange(5)
    query_labels = labels.repeat_interleave(torch.tensor(query_counts))
    gains = []
    for _ in range(40):
        means = sample_directions(5)
        queries = create_descriptors(means[query_labels], 1.6)
        task = create_descriptors(means, 1.6), labels, queries, query_labels
        gains.append(compute_accuracy(*task, queries) - compute_accuracy(*task))
    assert sum(gains) / len(gains) > 0.03


def test_discriminant_with_more_examples_than_landmarks_labels_all_classes(monkeypatch):
    monkeypatch.setattr(discriminant, "MAX_LANDMARKS", 8)
    means, labels = sample_directions(20), torch.arange(20).repeat(3)
    examples, queries = create_descriptors(means[labels], 0.3), create_descriptors(means, 0.3)
    assert compute_accuracy(examples, labels, queries, torch.arange(20)) == 1


def test_discriminant_with_identical_classes_gives_finite_logits():
    examples = create_descriptors(sample_directions(1), 0).repeat(2, 1, 1)
    assert Discriminant(examples, torch.eye(2), 1)(examples).isfinite().all()
