"""The values of the ProtoNet head."""

import torch

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.models.heads.protonet import ProtoNetHead
from salnet_train.models.interface import create_model


def test_protonet_head_returns_negative_squared_distances():
    prototypes = torch.tensor([[[0.0, 0.0], [3.0, 4.0]]])
    queries = torch.tensor([[[0.0, 0.0], [3.0, 0.0], [4.0, 5.0]]])
    expected = torch.tensor([[[0.0, -25.0], [-9.0, -16.0], [-41.0, -2.0]]])
    torch.testing.assert_close(ProtoNetHead((2,))(prototypes, queries), expected)


def test_protonet_head_converts_logits_to_class_probabilities():
    logits = torch.tensor([[1.0, 3.0]]).log()
    scores = ProtoNetHead((2,)).convert_to_scores(logits)
    torch.testing.assert_close(scores, torch.tensor([[0.25, 0.75]]))


def test_protonet_without_pooling_uses_mean_of_support_maps_as_prototype(rng):
    model = create_model(Method(network="plain", pooling="none", head="protonet"), Backend()).eval()
    support_features = torch.rand(1, 2, 3, 1, 4, 4, 64)  # One episode with 2 ways and 3 shots.
    prototypes = model.process_support_set(support_features)
    torch.testing.assert_close(prototypes, support_features.mean(2))
