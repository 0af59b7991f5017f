"""Cross-validation, with scorers that return given logits."""

import pytest
import torch

from salnet_train.prediction.validation import cross_validate


def test_cross_validate_holds_out_whole_groups_but_never_only_group_of_class():
    fitted_indices = []

    def fit_scorer(indices):
        fitted_indices.append(indices)
        return lambda logits: logits

    logits = torch.tensor([[9.0, 0], [0, 9], [9, 0], [0, 9]])
    labels, groups_by_class = torch.tensor([0, 0, 0, 1]), [[[0, 2], [1]], [[3]]]

    validation = cross_validate(fit_scorer, logits, labels, groups_by_class, 200)

    assert fitted_indices == [[1, 3], [0, 2, 3]]
    assert (validation.example_count, validation.accuracy) == (2, 50)
    assert validation.likely_mislabelled == {1: 1}


@pytest.mark.usefixtures("rng")
@pytest.mark.parametrize("true_scale", [0.25, 3])
def test_cross_validate_recovers_logit_scale(true_scale):
    true_logits = 2 * torch.randn(600, 5)
    labels = torch.multinomial(true_logits.softmax(1), 1)[:, 0]
    groups_by_class = [(labels == label).nonzero().tolist() for label in range(5)]

    validation = cross_validate(
        lambda _: lambda logits: logits, true_logits / true_scale, labels, groups_by_class, 500
    )

    assert validation.example_count == 500
    assert validation.logit_scale == pytest.approx(true_scale, rel=0.15)
