"""MobileNetV3-Large without timm."""

import pytest
import torch

from salprep.detectors.learned.backbone import Backbone
from salprep.detectors.learned.mobilenet import MOBILENET_ARCHITECTURE, MobileNetFeatures


@pytest.mark.usefixtures("rng")
@torch.no_grad()
def test_mobilenet_features_with_weights_of_timm_model_returns_identical_features():
    timm_backbone = Backbone(MOBILENET_ARCHITECTURE, 64, 64, in_channels=4, pretrained=True)
    backbone = Backbone(MOBILENET_ARCHITECTURE, 64, 64, in_channels=4, pretrained=False)
    backbone.load_state_dict(timm_backbone.state_dict())
    inputs = torch.randn(2, 4, 64, 64)

    assert isinstance(backbone.model, MobileNetFeatures)
    assert backbone.level_channels == timm_backbone.level_channels
    torch.testing.assert_close(backbone(inputs), timm_backbone(inputs), rtol=0, atol=0)
