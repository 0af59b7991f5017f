"""Distillation, in which a network learns the maps and the features of a larger teacher network.

The teacher runs on every augmented batch. It therefore also provides targets for images whose
augmentation is too strong for their labels to stay valid (Beyer et al., CVPR 2022).
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from salprep.detectors.learned.losses import compute_mask_loss
from salprep.detectors.learned.network import SaliencyNetwork
from salprep.detectors.learned.transforms import resize_bilinear
from salprep.runtime.device import autocast

FEATURE_LOSS_WEIGHT = 1.0
_PROJECTED_LEVEL_COUNT = 2


class Distillation:
    """The targets that `teacher` computes, and the loss of `student` against those targets.

    Args:
        teacher: A trained network, which is not modified.
        student: The network to train. It must be on the teacher's device.

    Attributes:
        projections: One trainable 1×1 convolution for each of the student's coarsest levels. The
            sum of their outputs predicts the teacher's features. Only training uses them.
    """

    def __init__(self, teacher: SaliencyNetwork, student: SaliencyNetwork) -> None:
        self.teacher = teacher
        teacher_channels = teacher.backbone.level_channels[0]
        self.projections = nn.ModuleList(
            nn.Conv2d(channels, teacher_channels, kernel_size=1)
            for channels in student.backbone.level_channels[:_PROJECTED_LEVEL_COUNT]
        ).to(student.device)

    @torch.no_grad()
    def predict_targets(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Run the teacher on the (batch, in_channels, size, size) `inputs`, which are from 0 to 1.

        Returns:
            The (batch, 1, height, width) saliency maps, and the teacher's coarsest feature map
            with each channel standardised over the batch. Each saliency map is scaled to a maximum
            of 1, so that the student learns to find a foreground in every image.
        """
        with record_backbone_levels(self.teacher) as levels:
            saliency = self.teacher(inputs)[-1].sigmoid()
        saliency = saliency / saliency.amax(dim=(2, 3), keepdim=True).clamp(min=1e-6)
        features = levels[0].float()
        std, mean = torch.std_mean(features, dim=(0, 2, 3), keepdim=True)
        return saliency, (features - mean) / (std + 1e-6)

    def compute_loss(
        self,
        pass_logits: Sequence[Tensor],
        levels: Sequence[Tensor],
        teacher_saliency: Tensor,
        teacher_features: Tensor,
    ) -> Tensor:
        """Return the mask loss of every pass, plus the cosine distance between the features.

        Args:
            pass_logits: The student's logits for each recurrent pass.
            levels: The student's feature maps in the last pass, from coarse to fine.
            teacher_saliency: The first result of `predict_targets`.
            teacher_features: The second result of `predict_targets`.
        """
        mask_losses = [
            compute_mask_loss(logits, resize_bilinear(teacher_saliency, logits.shape[2:]))
            for logits in pass_logits
        ]
        with autocast(teacher_features.device):
            projected_levels = [
                projection(level)
                for projection, level in zip(self.projections, levels, strict=False)
            ]
        grid_shape = projected_levels[-1].shape[2:]
        features = sum(resize_bilinear(level.float(), grid_shape) for level in projected_levels)
        assert isinstance(features, Tensor)
        similarity = F.cosine_similarity(features, resize_bilinear(teacher_features, grid_shape))
        return torch.stack(mask_losses).sum() + FEATURE_LOSS_WEIGHT * (1 - similarity.mean())


@contextmanager
def record_backbone_levels(network: SaliencyNetwork) -> Iterator[list[Tensor]]:
    """Yield a list that receives the feature maps of the latest call of `network.backbone`."""
    recorded_levels: list[Tensor] = []

    def record_levels(_backbone: nn.Module, _inputs: object, levels: list[Tensor]) -> None:
        recorded_levels[:] = levels

    with network.backbone.register_forward_hook(record_levels):
        yield recorded_levels
