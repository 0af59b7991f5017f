"""The calibration of a saliency network's logits, which separates the object from its scene."""

import torch
from torch import Tensor

# A network's maps are grey where it is uncertain, and its objects are slightly too large.
_LOGIT_SCALE = 1.5
_DEFAULT_SHIFT = -0.5
_MIN_PEAK_LOGIT = 2.0
_MAX_BORDER_LOGIT = -4.0


def calibrate_logits(logits: Tensor) -> Tensor:
    """Shift each map of the (batch, 1, height, width) `logits`, and scale the result.

    A map is shifted by `_DEFAULT_SHIFT`, with two exceptions:

    - A faint map is raised until its maximum is `_MIN_PEAK_LOGIT`, so that its most salient region
      becomes the foreground.
    - A map with a salient scene is lowered until the mean along its border is `_MAX_BORDER_LOGIT`.
      If its maximum would then be below `_MIN_PEAK_LOGIT`, the image has no distinct object, like a
      texture, and the map is not lowered.
    """
    edges = logits[:, :, 0], logits[:, :, -1], logits[:, :, :, 0], logits[:, :, :, -1]
    max_shifts = _MAX_BORDER_LOGIT - torch.cat(edges, dim=2).mean(dim=2)
    min_shifts = _MIN_PEAK_LOGIT - logits.amax(dim=(2, 3))
    shifts = min_shifts.clamp(min=_DEFAULT_SHIFT)
    has_distinct_object = min_shifts <= max_shifts
    shifts = torch.where(has_distinct_object, shifts.minimum(max_shifts), shifts)
    return _LOGIT_SCALE * (logits + shifts[:, :, None, None])
