"""The two sources of a command's classifier: a directory of examples, and a saved file.

Both sources have these members, which a command can check before it encodes any photo:

- `input_paths`: the files and directories that were named on the command line.
- `photo_paths`: the photos that `create_classifier` reads.
- `class_names`: the classes of the classifier.
"""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from salnet_train.prediction.classifier import Classifier
from salnet_train.prediction.examples import (
    filter_readable_examples,
    list_examples,
    list_photos,
    log_skipped_files,
)
from salnet_train.prediction.loading import DEFAULT_MODEL


class ExampleDirectory:
    """The examples in `directory`, and the unlabelled photos at `unlabelled_path`.

    The other arguments are those of `Classifier`. If `model` is None, the default model is used.
    """

    def __init__(
        self,
        directory: Path,
        unlabelled_path: Path | None,
        model: str | None,
        detector: str | None,
        settings: dict[str, Any],
        size: int | None,
    ) -> None:
        self._examples = list_examples(directory)
        log_skipped_files(directory)
        self._unlabelled_paths = list_photos(unlabelled_path) if unlabelled_path else []
        self._model = model or DEFAULT_MODEL
        self._options: dict[str, Any] = {"detector": detector, "settings": settings, "size": size}
        self.input_paths = [directory, unlabelled_path] if unlabelled_path else [directory]
        self.photo_paths = list(
            dict.fromkeys(chain(*self._examples.values(), self._unlabelled_paths))
        )
        self.class_names = list(self._examples)

    def create_classifier(self, errors: Mapping[Path, str]) -> Classifier:
        """Fit a classifier without the unreadable photos, which are the keys of `errors`."""
        examples = filter_readable_examples(self._examples, errors)
        unlabelled = [path for path in self._unlabelled_paths if path not in errors]
        return Classifier(examples, self._model, unlabelled=unlabelled, **self._options)


class ClassifierFile:
    """The saved classifier at `path`. The arguments are those of `Classifier.load`."""

    def __init__(self, path: Path, model: str | None, settings: dict[str, Any]) -> None:
        self._classifier = Classifier.load(path, model=model, settings=settings)
        self.input_paths = [path]
        self.photo_paths: list[Path] = []
        self.class_names = list(map(str, self._classifier.classes))

    def create_classifier(self, errors: Mapping[Path, str]) -> Classifier:
        """Return the loaded classifier. It reads no photos, so `errors` has no effect."""
        return self._classifier
