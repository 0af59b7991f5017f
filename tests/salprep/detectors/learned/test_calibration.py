"""The calibration of a saliency network's logits."""

import pytest
import torch
from torch.nn import functional as F

from salprep.detectors.learned.calibration import calibrate_logits


def create_logits(object_logit, scene_logit):
    """Return a (1, 1, 4, 4) map with a 2×2 object in its centre."""
    return F.pad(torch.full((1, 1, 2, 2), float(object_logit)), [1] * 4, value=scene_logit)


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ((6.5, -9.5), (9, -15)),
        ((-6, -12), (3, -6)),
        ((12, 2), (9, -6)),
        ((6.5, 4.5), (9, 6)),
    ],
    ids=["distinct_object", "faint_object", "salient_scene", "no_distinct_object"],
)
def test_calibrate_logits_gives_expected_object_and_scene_logits(logits, expected):
    assert torch.equal(calibrate_logits(create_logits(*logits)), create_logits(*expected))


def test_calibrate_logits_does_not_depend_on_other_maps_of_batch():
    faint_logits = create_logits(-6, -12)
    calibrated = calibrate_logits(torch.cat([faint_logits, create_logits(12, 2)]))
    assert torch.equal(calibrated[:1], calibrate_logits(faint_logits))
