"""The changes that `Classifier.update` makes to a training set."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.prediction.examples import Examples, check_class_count, collect_examples
from salnet_train.prediction.training_set import Example, TrainingSet, encode_examples
from salnet_train.review.corrections import read_corrections
from salnet_train.review.label_matching import LabelMatcher
from salprep.errors import InputError
from salprep.io.path_summaries import format_examples
from salprep.io.photos import Photo

type Corrections = Mapping[str, Iterable[Photo]] | str | Path


def update_training_set(
    training_set: TrainingSet,
    source: EmbeddingSource,
    examples: Examples | None,
    corrections: Corrections | None,
    remove: Sequence[str],
) -> TrainingSet:
    """Return a changed copy of `training_set`. `source` encodes the new photos.

    `Classifier.update` describes the other arguments, and the errors.
    """
    removed_names = [remove] if isinstance(remove, str) else remove
    training_set = training_set.remove_classes(match_classes(removed_names, training_set.classes))
    if examples is not None:
        new_examples = _encode_with_matched_labels(source, examples, training_set.classes)
        training_set = _add_uncorrected_examples(training_set, new_examples)
    if isinstance(corrections, str | Path):
        class_names = list(map(str, training_set.classes))
        corrections = group_by_label(read_corrections(Path(corrections), class_names))
    if corrections is not None:
        corrected_examples = _encode_with_matched_labels(source, corrections, training_set.classes)
        training_set = _add_corrections(training_set, corrected_examples)
    check_class_count(len(training_set.classes))
    return training_set


def match_classes(labels: Iterable[str], classes: Sequence[str]) -> list[str]:
    """Replace each of `labels` with the one of `classes` that differs only in spelling, if any."""
    class_by_name = {str(label): label for label in classes}  # Python labels may be integers.
    matcher = LabelMatcher(class_by_name)
    names = [
        matcher.match_directory_name(label) if isinstance(label, str) else label for label in labels
    ]
    return [class_by_name.get(str(name), name) for name in names]


def group_by_label(label_by_path: Mapping[Path, str]) -> dict[str, list[Path]]:
    """Return the paths that have each label in `label_by_path`."""
    paths_by_label = defaultdict(list)
    for path, label in label_by_path.items():
        paths_by_label[label].append(path)
    return dict(paths_by_label)


def group_labels_by_digest(examples: Iterable[Example]) -> dict[bytes, set[str]]:
    """Return the labels that each distinct photo has in `examples`."""
    labels_by_digest = defaultdict(set)
    for example in examples:
        labels_by_digest[example.digest].add(example.label)
    return dict(labels_by_digest)


def _encode_with_matched_labels(
    source: EmbeddingSource, examples: Examples, classes: Sequence[str]
) -> list[Example]:
    """Encode `examples`, and replace each label with its match in `classes`, if there is one."""
    encoded_examples = encode_examples(source, collect_examples(examples))
    labels = match_classes((example.label for example in encoded_examples), classes)
    return [
        example._replace(label=label)
        for example, label in zip(encoded_examples, labels, strict=True)
    ]


def _add_uncorrected_examples(training_set: TrainingSet, examples: list[Example]) -> TrainingSet:
    """Return `training_set` with `examples`, except for photos that already have a correction."""
    corrected_labels = group_labels_by_digest(training_set.list_corrections())
    conflicting_names = [
        example.name
        for example in examples
        if example.label not in corrected_labels.get(example.digest, {example.label})
    ]
    if conflicting_names:
        print(
            "Skipped these examples, because earlier corrections gave them other labels: "
            f"{format_examples(conflicting_names)}. To change their labels, correct them again.",
            file=sys.stderr,
        )
    return training_set.add_examples(
        [example for example in examples if example.digest not in corrected_labels]
    )


def _add_corrections(training_set: TrainingSet, examples: list[Example]) -> TrainingSet:
    """Return `training_set` with `examples` as corrections, except those that change no label.

    Raises:
        InputError: If `examples` has copies of one photo with different labels.
    """
    new_labels = group_labels_by_digest(examples)
    for digest, labels in new_labels.items():
        if len(labels) > 1:
            copy_names = [example.name for example in examples if example.digest == digest]
            raise InputError(
                "These files are copies of one photo, but have different corrected labels: "
                f"{format_examples(copy_names)}. Give them the same label."
            )
    old_labels = group_labels_by_digest(training_set.examples)
    return training_set.add_examples(
        [
            example._replace(is_correction=True)
            for example in examples
            if old_labels.get(example.digest) != {example.label}
        ]
    )
