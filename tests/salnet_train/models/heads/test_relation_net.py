"""The relation module of Relation Net."""

import pytest
import torch

from salnet_train.models.heads.relation_net import RelationNetHead
from salprep.errors import InputError


def test_relation_net_head_matches_scoring_of_concatenated_maps():
    head = RelationNetHead((-1, -1, 64)).double()
    prototypes, queries = torch.rand(5, 19, 19, 64).double().split([2, 3])
    pairs = torch.stack(
        [torch.cat([prototype, query], 2) for query in queries for prototype in prototypes]
    )
    expected = head.apply_perceptron(head.second(head.first(pairs)).movedim(3, 1)).view(1, 3, 2)
    torch.testing.assert_close(head(prototypes[None], queries[None]), expected, atol=1e-10, rtol=0)


def test_relation_net_head_with_small_maps_raises_with_minimum_size():
    maps = torch.rand(1, 2, 9, 9, 8)
    with pytest.raises(InputError, match=r"at least 10, but their side is 9.*at least 46"):
        RelationNetHead((-1, -1, 8))(maps, maps)
