"""The mixing of foregrounds with other images' backgrounds in pre-training."""

import numpy as np
import pytest
import torch

from salnet_train.config.run import PretrainingHallucination
from salnet_train.data.augmentation import augment_batch, split_images
from salnet_train.data.reader import Batch
from salnet_train.training.pretraining_hallucination import (
    fill_objects,
    hallucinate_batch,
    order_in_class_pairs,
    sample_background_masks,
    sample_candidate_scores,
)
from salprep.errors import InputError

LABELS = np.array([0, 1, 2, 3, 0, 1, 4, 4])


def create_config(mixing="inter", alpha=0):
    return PretrainingHallucination(
        fraction=0.5, foreground_weight=0.7, alpha=alpha, mixing=mixing, dilated=False
    )


def create_scenes(background_values):
    """Return 16×16 images with objects of the value 9 in different rows, and the objects' masks."""
    masks = torch.zeros(len(background_values), 1, 16, 16)
    for index, mask in enumerate(masks):
        mask[0, 4 * index + 1 : 4 * index + 4, 4:8] = 1
    backgrounds = torch.tensor(background_values).view(-1, 1, 1, 1).expand(-1, 3, 16, 16)
    return torch.where(masks > 0, 9.0, backgrounds), masks


def test_order_in_class_pairs_returns_permutation_whose_pairs_share_class(rng):
    labels = rng.permutation(np.append(np.repeat(np.arange(50), 4), 50))
    indices = order_in_class_pairs(rng, labels)
    assert sorted(indices) == list(range(201))
    assert np.array_equal(labels[indices[:-1:2]], labels[indices[1::2]])
    assert not np.array_equal(labels[indices], np.sort(labels))


@pytest.mark.parametrize(
    ("mixing", "expected_first_half"),
    [
        ("inter", [[index for index in range(8) if index != row] for row in range(4)]),
        ("intra", [[4], [5], [2], [3]]),  # Images 2 and 3 have no other image of their class.
        ("none", [[0], [1], [2], [3]]),
    ],
)
def test_sample_candidate_scores_allows_other_backgrounds_only_in_first_half(
    rng, mixing, expected_first_half
):
    scores = sample_candidate_scores(rng, LABELS, create_config(mixing))
    candidates = [np.flatnonzero(row).tolist() for row in scores]
    assert candidates == [*expected_first_half, [4], [5], [6], [7]]


def test_weighted_candidate_scores_select_background_in_proportion_to_weight(rng):
    weights = np.array([1, 0.6, 0.3, 0.1])
    scores = [sample_candidate_scores(rng, LABELS[:4], create_config())[0] for _ in range(4000)]
    frequencies = np.bincount((scores * weights).argmax(1)) / len(scores)
    assert frequencies == pytest.approx([0, 0.6, 0.3, 0.1], abs=0.03)


def test_fill_objects_replaces_object_with_surrounding_background():
    filled_images = fill_objects(*create_scenes([1.0, -2.0]))
    expected = torch.tensor([1.0, -2.0]).view(2, 1, 1, 1).expand_as(filled_images)
    torch.testing.assert_close(filled_images, expected, atol=0.01, rtol=0)


def test_fill_objects_without_background_returns_zeros():
    assert not fill_objects(torch.ones(1, 3, 16, 16), torch.ones(1, 1, 16, 16)).any()


def test_hallucinate_batch_gives_selected_background_hole_of_new_foreground():
    images, masks = create_scenes([1.0, 2.0, 3.0])
    scores = torch.eye(3)[[2, 1, 0]]
    crops, targets = hallucinate_batch(images, masks, torch.eye(3), scores, create_config())
    expected_images, _ = create_scenes([3.0, 2.0, 1.0])
    expected = split_images(expected_images, expected_images, masks)
    torch.testing.assert_close(crops[:2], expected[:2], atol=0.01, rtol=0)
    torch.testing.assert_close(targets, torch.tensor([[0.7, 0, 0.3], [0, 1, 0], [0.3, 0, 0.7]]))


def test_hallucinate_batch_with_strong_prior_selects_most_similar_candidate():
    images, masks = create_scenes([1.0, -5.0, 1.1])
    # Image 1 has only one candidate, whose prior underflows.
    scores = torch.tensor([[0.0, 9, 1], [0, 0, 1], [0, 0, 1]])
    _, targets = hallucinate_batch(images, masks, torch.eye(3), scores, create_config(alpha=100))
    torch.testing.assert_close(targets[:2], torch.tensor([[0.7, 0, 0.3], [0, 0.7, 0.3]]))


def test_dilated_batch_keeps_foreground_and_removes_each_mask_from_some_background(rng):
    images = torch.ones(30, 16, 16, 3, dtype=torch.uint8)
    masks = torch.tensor([51, 102, 204], dtype=torch.uint8).expand(30, 16, 16, 3)
    batch = sample_background_masks(rng, Batch(images, 0 * images, masks))
    uncropped = torch.tensor([1.0, 1, 0, 0]).expand(30, 4)
    images, masks = augment_batch(batch, uncropped, 16, mean=torch.zeros(3), std=torch.ones(3))
    crops = split_images(images, images, masks)
    assert crops.foregrounds.round(decimals=3).unique().tolist() == pytest.approx([0.2])
    assert crops.backgrounds.round(decimals=3).unique().tolist() == pytest.approx([0.2, 0.6, 0.8])


def test_pretrain_of_dilated_method_without_dilated_stores_raises_input_error(
    run_salnet, store_directory, tmp_path
):
    config_path = tmp_path / "settings.yaml"
    config_path.write_text("recipes: {fast: {pretraining_hallucination: {}}}")
    options = "--method=intra_dilated", f"--configfile={config_path}"
    with pytest.raises(InputError, match="Pass each one with --dilated"):
        run_salnet("pretrain", store_directory / "rbd.h5", tmp_path / "run", *options)
