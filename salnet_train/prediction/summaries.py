"""The descriptions of a classifier that `salnet fit`, `update` and `predict` print."""

from collections import Counter

from salnet_train.prediction.classifier import Classifier
from salnet_train.prediction.training_set import TrainingSet
from salnet_train.prediction.updates import group_labels_by_digest
from salnet_train.review.rows import UNKNOWN_LABEL
from salprep.io.path_summaries import format_count


def format_size(training_set: TrainingSet) -> str:
    """Return a phrase such as "3 classes and 12 examples"."""
    class_count = sum(label != UNKNOWN_LABEL for label in training_set.classes)
    classes = format_count(class_count, "class", "classes")
    return f"{classes} and {len(training_set.examples):,} examples"


def format_accuracy_estimate(classifier: Classifier) -> str:
    """Describe the result of `classifier`'s cross-validation in one or two sentences."""
    validation = classifier.probability_model.validation
    if validation.accuracy is None:
        estimate = "An accuracy estimate needs a class with at least two different examples."
    else:
        estimate = (
            f"Estimated accuracy: {validation.accuracy:.1f}%, from cross-validation on "
            f"{validation.example_count} examples."
        )
    if classifier.training_set.list_corrections():
        return f"{estimate} Corrections are not counted, because they are unusually hard photos."
    return estimate


def print_likely_mislabelled(classifier: Classifier) -> None:
    """Print the examples of `classifier` that look mislabelled, if there are any."""
    example_names = classifier.training_set.list_example_names()
    validation = classifier.probability_model.validation
    lines = sorted(
        f"  {example_names[example_index]} resembles '{classifier.classes[class_index]}'"
        for example_index, class_index in validation.likely_mislabelled.items()
    )
    if lines:
        print("These examples may be mislabelled:", *lines, sep="\n")


def list_changes(old_set: TrainingSet, new_set: TrainingSet) -> list[str]:
    """Return a line for each class whose examples differ between `old_set` and `new_set`."""
    old_labels = group_labels_by_digest(old_set.examples)
    new_labels = group_labels_by_digest(new_set.examples)
    added_counts: Counter[str] = Counter()
    removed_counts: Counter[str] = Counter()
    for digest in old_labels.keys() | new_labels.keys():
        old, new = old_labels.get(digest, set()), new_labels.get(digest, set())
        added_counts.update(new - old)
        removed_counts.update(old - new)

    lines = []
    for label in dict.fromkeys([*old_set.classes, *new_set.classes]):
        added = format_count(added_counts[label], "example", "examples")
        removed = format_count(removed_counts[label], "example", "examples")
        if label not in new_set.classes:
            lines.append(f"Removed the class '{label}', which had {removed}.")
        elif label not in old_set.classes and label != UNKNOWN_LABEL:
            lines.append(f"Added the new class '{label}', with {added}.")
        else:
            if added_counts[label]:
                lines.append(f"Added {added} to '{label}'.")
            if removed_counts[label]:
                lines.append(f"Removed {removed} from '{label}'.")
    return lines
