"""The choice of a label from class probabilities."""

import numpy as np
import pytest

from salnet_train.prediction.decisions import DecisionRule
from salnet_train.prediction.training_set import Example, TrainingSet

CLASSES = ["robin", "wren", "unknown"]


@pytest.mark.parametrize(
    ("probabilities", "min_score", "expected"),
    [
        ([0.9, 0.09, 0], None, ("robin", 0.9, "wren", 0.09, 0.01, 0.099)),
        ([0.45, 0.5, 0], None, ("wren", 0.5, "robin", 0.45, 0.05, 0.855)),
        ([0.1, 0.05, 0], None, ("unknown", 0.85, "robin", 0.1, 0.85, 0.075)),
        ([0.1, 0.05, 0], 0, ("robin", 0.1, "wren", 0.05, 0.85, 0.075)),
        ([0.6, 0.3, 0], 0.8, ("unknown", 0.6, "robin", 0.6, 0.1, 0.45)),
        ([0.1, 0, 0.9], 0, ("unknown", 0.9, "robin", 0.1, 0.9, 0)),
    ],
    ids=["clear", "two_fit", "none_fits", "min_score_0", "below_min_score", "unknown_example"],
)
def test_create_prediction_returns_label_and_scores(probabilities, min_score, expected):
    examples = [Example(label, "1.jpg", label.encode(), None, None, b"") for label in CLASSES]
    rule = DecisionRule(TrainingSet(CLASSES, examples, [], []))

    prediction = rule.create_prediction(np.array(probabilities), np.zeros(3), min_score)

    assert prediction[:6] == pytest.approx(expected)
