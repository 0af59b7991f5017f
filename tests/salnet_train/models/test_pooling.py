"""The values that each pooling computes."""

import pytest
import torch

from salnet_train.models.pooling import (
    GridPooling,
    IdentityPooling,
    SecondOrderPooling,
    SosnPooling,
)


@pytest.mark.parametrize(
    ("pooling_class", "sigma"), [(SecondOrderPooling, 150), (SosnPooling, 100)]
)
def test_second_order_pooling_matches_equations_4_and_5(pooling_class, sigma):
    maps = torch.rand(3, 3, 64, dtype=torch.float64)
    gram = sum(torch.outer(pixel, pixel) for pixel in maps.flatten(0, 1))
    decay = torch.exp(-sigma * gram / gram.trace())
    torch.testing.assert_close(pooling_class(64)(maps), (1 - decay) / (1 + decay))


def test_grid_pooling_returns_mean_of_each_cell():
    maps = torch.rand(2, 8, 8, 3)
    descriptors = GridPooling(3)(maps).view(2, 3, 4, 4)
    for row in range(4):
        for column in range(4):
            cell = maps[:, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
            torch.testing.assert_close(descriptors[:, :, row, column], cell.mean((1, 2)))


def test_grid_pooling_with_two_views_returns_mean_of_their_descriptors():
    first_view, second_view = torch.rand(2, 3, 5, 5, 7)
    pooling = GridPooling(7)
    actual = pooling(torch.cat([first_view, second_view], 1))
    torch.testing.assert_close(actual, (pooling(first_view) + pooling(second_view)) / 2)


def test_identity_pooling_returns_maps_unchanged():
    maps = torch.rand(2, 5, 5, 7)
    assert torch.equal(IdentityPooling(7)(maps), maps)


def test_identity_pooling_computes_embeddings_by_grid_pooling():
    maps = torch.rand(2, 5, 5, 7)
    assert torch.equal(IdentityPooling(7).compute_embeddings(maps), GridPooling(7)(maps))
