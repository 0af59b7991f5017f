"""The accuracy of predicted labels, the recall of each class, and the most confused pairs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from salnet_train.review.rows import UNKNOWN_LABEL, ResultRow
from salprep.io.path_summaries import format_count, format_examples

MAX_CONFUSED_PAIRS = 5


class Proportion(NamedTuple):
    """The number of correctly labelled photos among `photo_count` photos."""

    correct_count: int
    photo_count: int

    def __str__(self) -> str:
        fraction = self.correct_count / self.photo_count
        return f"{fraction:.1%} ({self.correct_count:,} of {self.photo_count:,})"


class AccuracyReport(NamedTuple):
    """A comparison of predicted labels with true labels.

    Attributes:
        accuracy: The result for all photos that have a true label.
        recall_by_label: The result for the photos of each true label, lowest recall first.
        confusion_counts: The number of errors for each pair (true label, predicted label).
        unseen_labels: The true labels that are not classes of the classifier.
        unmatched_count: The number of photos that have no true label.
    """

    accuracy: Proportion
    recall_by_label: dict[str, Proportion]
    confusion_counts: Counter[tuple[str, str]]
    unseen_labels: list[str]
    unmatched_count: int


def compute_accuracy(
    rows: Sequence[ResultRow], true_labels: Mapping[Path, str], class_names: Sequence[str]
) -> AccuracyReport:
    """Compare the labels of `rows` with `true_labels`.

    Args:
        rows: The predictions.
        true_labels: The result of `read_truth`.
        class_names: The classifier's classes. For a photo whose true label is not among them, the
            correct prediction is UNKNOWN_LABEL.
    """
    known_labels = {*class_names, UNKNOWN_LABEL}
    photo_counts: Counter[str] = Counter()
    correct_counts: Counter[str] = Counter()
    confusion_counts: Counter[tuple[str, str]] = Counter()
    for row in rows:
        if row.path not in true_labels:
            continue
        true_label = true_labels[row.path]
        expected_label = true_label if true_label in known_labels else UNKNOWN_LABEL
        photo_counts[true_label] += 1
        if row.label == expected_label:
            correct_counts[true_label] += 1
        else:
            confusion_counts[true_label, row.label] += 1
    labels = sorted(
        photo_counts, key=lambda label: (correct_counts[label] / photo_counts[label], label)
    )
    return AccuracyReport(
        Proportion(correct_counts.total(), photo_counts.total()),
        {label: Proportion(correct_counts[label], photo_counts[label]) for label in labels},
        confusion_counts,
        sorted(photo_counts.keys() - known_labels),
        len(rows) - photo_counts.total(),
    )


def format_accuracy(report: AccuracyReport) -> str:
    """Describe `report` in several lines, for the terminal."""
    if not report.accuracy.photo_count:
        return "The accuracy cannot be computed, because no photo with a true label remains."
    lines = [f"Accuracy: {report.accuracy}"]
    if report.unmatched_count:
        photos = format_count(report.unmatched_count, "photo", "photos")
        lines.append(f"The accuracy excludes {photos} without a true label.")
    if report.unseen_labels:
        lines.append(
            f"The classifier has no class for {format_examples(report.unseen_labels)}, so the "
            f"correct label of those photos is '{UNKNOWN_LABEL}'."
        )
    lines.append("Recall of each class, lowest first:")
    label_width = max(map(len, report.recall_by_label))
    for label, recall in report.recall_by_label.items():
        lines.append(f"  {label:<{label_width}}  {recall}")
    if report.confusion_counts:
        lines.append("Most confused pairs:")
    for (true_label, label), count in report.confusion_counts.most_common(MAX_CONFUSED_PAIRS):
        photos = format_count(count, "photo", "photos")
        lines.append(f"  {photos} of '{true_label}' labelled '{label}'")
    return "\n".join(lines)
