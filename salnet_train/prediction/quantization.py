"""Features in 8 bits, which keep a classifier's file and its memory use small."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import torch
from torch import Tensor

_MAX_LEVEL = 127


class QuantizedFeatures(NamedTuple):
    """Features as int8 `levels`, with one float32 scale for each vector of the last dimension."""

    levels: Tensor
    scales: Tensor

    @classmethod
    def from_features(cls, features: Tensor) -> Self:
        """Round the float32 `features`."""
        scales = features.abs().amax(-1, keepdim=True).clamp(min=1e-12) / _MAX_LEVEL
        return cls((features / scales).round().to(torch.int8), scales)

    @classmethod
    def stack_items(cls, items: Iterable[Self]) -> Self:
        """Stack `items` along a new first dimension."""
        levels, scales = zip(*items, strict=True)
        return cls(torch.stack(levels), torch.stack(scales))

    def split_items(self) -> list[Self]:
        """Return the items that `stack_items` combined."""
        return [type(self)(*item) for item in zip(self.levels, self.scales, strict=True)]

    def restore_features(self, device: torch.device) -> Tensor:
        """Return the float32 features on `device`."""
        return self.levels.to(device) * self.scales.to(device)
