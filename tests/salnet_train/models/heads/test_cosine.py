"""The values of the cosine head."""

import torch

from salnet_train.models.heads.cosine import CosineHead


def test_cosine_head_returns_scaled_cosine_similarities():
    prototypes = torch.tensor([[[2.0, 0.0], [3.0, 4.0]]])
    queries = torch.tensor([[[7.0, 0.0], [0.0, -0.5], [6.0, 8.0]]])
    cosines = torch.tensor([[[1.0, 0.6], [0.0, -0.8], [0.6, 1.0]]])
    torch.testing.assert_close(CosineHead((2,))(prototypes, queries), 25 * cosines)


def test_cosine_head_with_zero_descriptor_returns_zero():
    logits = CosineHead((2,))(torch.ones(1, 1, 2), torch.zeros(1, 1, 2))
    assert logits.item() == 0
