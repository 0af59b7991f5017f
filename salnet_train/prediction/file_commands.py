"""`salnet fit` and `salnet update`, which write a classifier's file."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from salnet_train.prediction import summaries
from salnet_train.prediction.classifier import Classifier
from salnet_train.prediction.classifier_file import check_classifier_exists, lock_classifier
from salnet_train.prediction.classifier_sources import ExampleDirectory
from salnet_train.prediction.examples import (
    filter_readable_examples,
    list_examples,
    log_skipped_files,
)
from salnet_train.prediction.updates import group_by_label, match_classes
from salnet_train.review.corrections import read_corrections
from salprep.errors import InputError
from salprep.io.atomic import check_writable
from salprep.io.hashing import hash_file
from salprep.io.image_validation import get_skipped_report_path, report_skipped, validate_images
from salprep.io.overwrite import protect_outputs
from salprep.io.path_summaries import format_examples

FILE_SUFFIX = ".salnet"


def fit_classifier_file(
    source: ExampleDirectory, output_path: Path, skip_bad_images: bool, overwrite: bool
) -> None:
    """Fit a classifier to the photos of `source`, and save it at `output_path`.

    Args:
        source: The examples, the unlabelled photos and the model.
        output_path: The file to write.
        skip_bad_images: Skip and list unreadable photos, instead of stopping.
        overwrite: Also replace a file that this command did not write, or that was updated.

    Raises:
        InputError: If an input is invalid, or the overwrite rule protects an existing file.
    """
    if output_path.suffix.lower() != FILE_SUFFIX:
        raise InputError(f"--out must end in {FILE_SUFFIX}, but got {output_path}.")
    output_paths = [output_path, get_skipped_report_path(output_path)]
    with protect_outputs("salnet fit", output_paths, source.photo_paths, overwrite):
        check_writable(output_path)
        with validate_images(source.photo_paths, skip_bad_images) as errors:
            classifier = source.create_classifier(errors)
        with lock_classifier(output_path):
            classifier.save(output_path)
        report_skipped(output_path, errors)
    _print_summary(classifier, output_path)


def update_classifier_file(
    path: Path,
    corrections_paths: Sequence[Path],
    examples_directories: Sequence[Path],
    removed_names: Sequence[str],
    *,
    model: str | None,
    settings: dict[str, Any],
    skip_bad_images: bool,
    overwrite: bool,
) -> None:
    """Apply `Classifier.update` to the classifier's file `path`, and print the changes.

    Args:
        path: The file to change. It is replaced atomically, after any concurrent update has ended.
        corrections_paths: CSV files of corrections. A later file overrides an earlier file.
        examples_directories: Directories of more examples, laid out as <class>/<photo>.
        removed_names: The classes to remove.
        model: As in `Classifier.load`.
        settings: As in `Classifier.load`.
        skip_bad_images: Skip and list unreadable photos, instead of stopping.
        overwrite: Also remove classes that have corrections, and replace any skipped-image list.

    Raises:
        InputError: If an input is invalid, or the overwrite rule protects corrections or a file.
    """
    check_classifier_exists(path)
    target_path = path.resolve() if path.is_symlink() else path
    # The list of skipped images is <stem>.update.skipped.csv, because `salnet fit` has its own.
    report_base_path = path.with_suffix(f".update{FILE_SUFFIX}")
    output_paths = [get_skipped_report_path(report_base_path)]
    examples = _list_all_examples(examples_directories)
    check_writable(target_path)

    with protect_outputs("salnet update", output_paths, [path, *corrections_paths], overwrite):
        with lock_classifier(target_path):
            loaded_hash = hash_file(target_path)
            classifier = Classifier.load(path, model=model, settings=settings)
            old_set = classifier.training_set
            if not overwrite:
                _check_no_corrections_removed(classifier, removed_names, path)
            classes = [*classifier.classes, *match_classes(examples, classifier.classes)]
            label_by_path = _read_all_corrections(corrections_paths, classes)
            photo_paths = list(dict.fromkeys(chain(*examples.values(), label_by_path)))
            with validate_images(photo_paths, skip_bad_images) as errors:
                for unreadable_path in errors:
                    label_by_path.pop(unreadable_path, None)
                classifier.update(
                    filter_readable_examples(examples, errors),
                    corrections=group_by_label(label_by_path),
                    remove=removed_names,
                )
            _save_if_unchanged(classifier, target_path, loaded_hash)
        report_skipped(report_base_path, errors)
    changes = summaries.list_changes(old_set, classifier.training_set)
    print(*changes or ["No example was added or changed."], sep="\n")
    _print_summary(classifier, path)


def _save_if_unchanged(classifier: Classifier, path: Path, loaded_hash: str) -> None:
    """Replace the file `path` with `classifier`, and keep the file's permissions.

    Raises:
        InputError: If the file no longer has `loaded_hash`, for example because its file system
            does not support locks.
    """
    if hash_file(path) != loaded_hash:
        raise InputError(
            f"Another process changed {path} during this update, so this update was not saved. "
            "Run the command again."
        )
    file_mode = path.stat().st_mode
    classifier.save(path)
    path.chmod(file_mode)


def _list_all_examples(directories: Sequence[Path]) -> dict[str, list[Path]]:
    """Return the photos of each class in `directories`, which are laid out as <class>/<photo>."""
    examples: dict[str, list[Path]] = defaultdict(list)
    for directory in directories:
        for label, paths in list_examples(directory).items():
            (matched_label,) = match_classes([label], list(examples))
            examples[matched_label] += paths
        log_skipped_files(directory)
    return examples


def _read_all_corrections(csv_paths: Sequence[Path], classes: Sequence[str]) -> dict[Path, str]:
    """Return the label of each photo in `csv_paths`, from the last file that lists the photo."""
    label_by_path: dict[Path, str] = {}
    for csv_path in csv_paths:
        class_names = {*map(str, classes), *label_by_path.values()}
        label_by_path |= read_corrections(csv_path, sorted(class_names))
    return label_by_path


def _check_no_corrections_removed(
    classifier: Classifier, removed_names: Sequence[str], path: Path
) -> None:
    """Raise InputError if a class in `removed_names` has corrections. `path` is for the message."""
    removed_labels = match_classes(removed_names, classifier.classes)
    correction_names = [
        example.name
        for example in classifier.training_set.list_corrections()
        if example.label in removed_labels
    ]
    if correction_names:
        raise InputError(
            f"--remove would delete these corrections from {path}: "
            f"{format_examples(correction_names)}. To delete them, pass --overwrite."
        )


def _print_summary(classifier: Classifier, path: Path) -> None:
    """Report that `classifier` was saved at `path`, with its size and validation results."""
    print(f"Wrote {path}, with {summaries.format_size(classifier.training_set)}.")
    print(summaries.format_accuracy_estimate(classifier))
    summaries.print_likely_mislabelled(classifier)
