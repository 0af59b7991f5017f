"""`salnet predict`: from a classifier and photos to a CSV file, a gallery and sorted copies."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from salnet_train.prediction.classifier import Classifier
from salnet_train.prediction.classifier_sources import ClassifierFile, ExampleDirectory
from salnet_train.prediction.examples import list_photos
from salnet_train.prediction.summaries import format_accuracy_estimate, print_likely_mislabelled
from salnet_train.review import gallery
from salnet_train.review.accuracy import compute_accuracy, format_accuracy
from salnet_train.review.example_copies import ExampleCopyFinder
from salnet_train.review.rows import UNKNOWN_LABEL, ResultRow, write_results
from salnet_train.review.sorting import check_sort_directory, sort_photos
from salnet_train.review.truth import read_truth
from salprep.errors import InputError
from salprep.io.atomic import check_writable
from salprep.io.image_validation import (
    filter_readable_paths,
    get_skipped_report_path,
    report_skipped,
    validate_images,
)
from salprep.io.overwrite import protect_outputs
from salprep.io.path_summaries import format_count


def write_predictions(
    source: ClassifierFile | ExampleDirectory,
    query_path: Path,
    output_path: Path,
    *,
    min_score: float | None = None,
    sort_directory: Path | None = None,
    truth_path: Path | None = None,
    write_gallery: bool = True,
    skip_bad_images: bool = False,
    overwrite: bool = False,
) -> None:
    """Label photos, and write the labels as a CSV file.

    Args:
        source: The saved classifier, or the examples to fit a classifier to.
        query_path: A directory of photos to label, or one photo.
        output_path: The CSV file to write.
        min_score: As in `Classifier.predict`.
        sort_directory: A directory to copy each photo into, as <label>/<photo>.
        truth_path: The true labels with which to measure the accuracy, as in `read_truth`.
        write_gallery: Whether to write an HTML gallery beside the CSV file.
        skip_bad_images: Skip and list unreadable photos, instead of stopping.
        overwrite: Also replace files that this command did not write, or that were edited.

    Raises:
        InputError: If an input is invalid, the overwrite rule protects an existing file, or an
            output cannot be written. A gallery error is raised after the other outputs are written.
    """
    if output_path.suffix.lower() != ".csv":
        raise InputError(f"--out must end in .csv, but got {output_path}.")
    page_path = output_path.with_suffix(".html")
    output_paths = [output_path, get_skipped_report_path(output_path)]
    if write_gallery:
        output_paths.append(page_path)
    query_paths = list_photos(query_path)
    photo_paths = list(dict.fromkeys([*source.photo_paths, *query_paths]))
    input_paths = [*source.input_paths, query_path, *([truth_path] if truth_path else [])]

    with protect_outputs("salnet predict", output_paths, [*input_paths, *photo_paths], overwrite):
        check_writable(output_path)
        true_labels = {}
        if truth_path:
            true_labels = read_truth(truth_path, query_paths, source.class_names, query_path)
        if sort_directory:
            check_sort_directory(sort_directory, [*input_paths, *photo_paths])
        with validate_images(photo_paths, skip_bad_images) as errors:
            query_paths = filter_readable_paths(query_paths, errors)
            classifier = source.create_classifier(errors)
            labeler = _PhotoLabeler(classifier, query_paths, min_score, true_labels)
            print(format_accuracy_estimate(classifier), flush=True)
            gallery_error = labeler.label_photos(page_path if write_gallery else None)
        write_results(output_path, labeler.rows)
        report_skipped(output_path, errors)

    outputs = (
        f"{output_path} and {page_path}" if write_gallery and not gallery_error else output_path
    )
    print(f"Labelled {format_count(len(query_paths), 'photo', 'photos')} and wrote {outputs}.")
    if truth_path:
        labeler.print_accuracy()
    if sort_directory:
        sort_photos({row.path: row.label for row in labeler.rows}, sort_directory)
        print(f"Copied the photos into {sort_directory}.")
    if gallery_error:
        raise InputError(
            f"Wrote the labels to {output_path}, but could not write the gallery {page_path}: "
            f"{gallery_error}"
        )


class _PhotoLabeler:
    """Labels the photos at `query_paths` with `classifier` and `min_score`.

    `true_labels` has the true label of each photo for `print_accuracy`, and may be empty.

    Attributes:
        classifier: The classifier.
        rows: The result for each photo that has been labelled so far.
    """

    def __init__(
        self,
        classifier: Classifier,
        query_paths: list[Path],
        min_score: float | None,
        true_labels: Mapping[Path, str],
    ) -> None:
        self.classifier = classifier
        self.rows: list[ResultRow] = []
        self._query_paths = query_paths
        self._min_score = min_score
        self._class_names = [str(label) for label in classifier.classes if label != UNKNOWN_LABEL]
        self._true_labels = true_labels
        self._example_paths: set[Path] = set()  # The queries that have an example's exact pixels.
        examples = classifier.training_set.examples if true_labels else []
        self._copy_finder = ExampleCopyFinder(example.thumbnail for example in examples)

    def label_photos(self, page_path: Path | None) -> Exception | None:
        """Fill `rows`, and write the gallery to `page_path` unless that is None.

        Returns:
            The error that prevented the gallery from being written, or None.
        """
        photos = self._iter_labelled_photos()
        gallery_error = None
        if page_path:
            try:
                self._write_gallery(page_path, photos)
            except (InputError, OSError) as error:
                gallery_error = error
        for _ in photos:  # Label the photos that the gallery has not consumed.
            pass
        if gallery_error and len(self.rows) < len(self._query_paths):
            raise gallery_error  # The error came from labelling a photo, not from the gallery.
        return gallery_error

    def print_accuracy(self) -> None:
        """Compare `rows` with the true labels, except for the copies of examples."""
        excluded_paths = self._example_paths | self._copy_finder.find_copies()
        if excluded_paths:
            photos = format_count(len(excluded_paths), "photo", "photos")
            print(f"The accuracy excludes {photos} that the classifier has among its examples.")
        rows = [row for row in self.rows if row.path not in excluded_paths]
        print(format_accuracy(compute_accuracy(rows, self._true_labels, self._class_names)))
        print_likely_mislabelled(self.classifier)

    def _iter_labelled_photos(self) -> Iterator[gallery.GalleryPhoto]:
        """Label each photo, append its result to `rows`, and yield the result with thumbnails."""
        example_digests = {example.digest for example in self.classifier.training_set.examples}
        predictions = self.classifier.iter_predictions(self._query_paths, self._min_score)
        for (prediction, encoded), path in zip(predictions, self._query_paths, strict=True):
            # A classifier that was saved from Python may have integers as labels.
            row = ResultRow(path, *prediction)._replace(
                label=str(prediction.label), runner_up=str(prediction.runner_up)
            )
            self.rows.append(row)
            if encoded.digest in example_digests:
                self._example_paths.add(path)
            if self._true_labels:
                self._copy_finder.add_query(path, encoded.thumbnail)
            yield gallery.GalleryPhoto(row, encoded.thumbnail, encoded.saliency_thumbnail)

    def _write_gallery(self, page_path: Path, photos: Iterable[gallery.GalleryPhoto]) -> None:
        training_set = self.classifier.training_set
        thumbnails = [example.thumbnail for example in training_set.examples]
        thumbnail_by_name = dict(zip(training_set.list_example_names(), thumbnails, strict=True))
        summary = format_accuracy_estimate(self.classifier)
        gallery.write_gallery(page_path, photos, self._class_names, summary, thumbnail_by_name.get)
