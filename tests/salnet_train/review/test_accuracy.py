"""Accuracy, recall and confused pairs."""

from pathlib import Path

from salnet_train.review.accuracy import compute_accuracy, format_accuracy


def test_format_accuracy_reports_recall_confused_pairs_and_excluded_photos(create_row):
    true_and_predicted_labels = [
        ("robin", "robin"),
        ("wren", "unknown"),
        ("robin", "wren"),
        ("robin", "wren"),
        ("tiger", "unknown"),
    ]
    rows = [create_row("without truth", "robin")]
    true_labels = {}
    for index, (true_label, label) in enumerate(true_and_predicted_labels):
        rows.append(create_row(str(index), label))
        true_labels[Path(str(index))] = true_label
    assert format_accuracy(compute_accuracy(rows, true_labels, ["robin", "wren"])).splitlines() == [
        "Accuracy: 40.0% (2 of 5)",
        "The accuracy excludes 1 photo without a true label.",
        "The classifier has no class for 'tiger', so the correct label of those photos is "
        "'unknown'.",
        "Recall of each class, lowest first:",
        "  wren   0.0% (0 of 1)",
        "  robin  33.3% (1 of 3)",
        "  tiger  100.0% (1 of 1)",
        "Most confused pairs:",
        "  2 photos of 'robin' labelled 'wren'",
        "  1 photo of 'wren' labelled 'unknown'",
    ]


def test_format_accuracy_without_true_labels_reports_that_accuracy_cannot_be_computed(create_row):
    report = compute_accuracy([create_row("a.png", "robin")], {}, ["robin"])
    assert format_accuracy(report).startswith("The accuracy cannot be computed")
