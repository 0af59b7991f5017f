"""A transformer block that does not need timm, which takes seconds to import."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional as F


class _SelfAttention(nn.Module):
    """Multi-head self-attention over (batch, token_count, channels) tokens."""

    def __init__(self, channels: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.qkv = nn.Linear(channels, 3 * channels, bias=False)
        self.proj = nn.Linear(channels, channels)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the attention's output, which has the shape of `tokens`."""
        projections = self.qkv(tokens).unflatten(2, (3, self.num_heads, -1))
        # Each of the three tensors has the shape (batch, num_heads, token_count, head_channels).
        queries, keys, values = projections.permute(2, 0, 3, 1, 4).unbind()
        head_outputs = F.scaled_dot_product_attention(queries, keys, values)
        return self.proj(head_outputs.transpose(1, 2).flatten(2))


class TransformerBlock(nn.Module):
    """Self-attention and a two-layer perceptron, each with normalisation and a residual connection.

    The parameters have the same names as in timm's `vision_transformer.Block`, because weights
    files store those names.

    Args:
        channels: The number of channels of each token.
        num_heads: The number of attention heads.
        mlp_ratio: The size of the perceptron's hidden layer, as a multiple of `channels`.
    """

    def __init__(self, channels: int, num_heads: int, mlp_ratio: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels, eps=1e-6)
        self.attn = _SelfAttention(channels, num_heads)
        self.norm2 = nn.LayerNorm(channels, eps=1e-6)
        mlp_layers = OrderedDict(
            fc1=nn.Linear(channels, mlp_ratio * channels),
            activation=nn.GELU(),
            fc2=nn.Linear(mlp_ratio * channels, channels),
        )
        self.mlp = nn.Sequential(mlp_layers)

    def forward(self, tokens: Tensor) -> Tensor:
        """Transform (batch, token_count, channels) `tokens` to a tensor of the same shape."""
        tokens = tokens + self.attn(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))
