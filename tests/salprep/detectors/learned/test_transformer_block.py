"""The transformer block of the decoder."""

import pytest
import torch
from timm.models.vision_transformer import Block

from salprep.detectors.learned.transformer_block import TransformerBlock


@pytest.mark.usefixtures("rng")
@torch.no_grad()
def test_transformer_block_with_weights_of_timm_block_returns_identical_tokens():
    timm_block = Block(32, num_heads=4, mlp_ratio=2)
    block = TransformerBlock(32, num_heads=4, mlp_ratio=2)
    block.load_state_dict(timm_block.state_dict())
    tokens = torch.randn(2, 9, 32)

    assert torch.equal(block(tokens), timm_block(tokens))
