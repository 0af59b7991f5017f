"""The encoded photos that a classifier is fitted to, which make the photo files unnecessary."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from salnet_train.prediction.embeddings import EmbeddingSource
from salnet_train.prediction.quantization import QuantizedFeatures
from salnet_train.review.thumbnails import create_example_thumbnail
from salprep.errors import InputError
from salprep.io.photos import Photo


class Example(NamedTuple):
    """One labelled photo."""

    label: str
    file_name: str  # A photo that is not a file gets a name such as "photo 3".
    digest: bytes  # See `EncodedPhoto`.
    support: QuantizedFeatures
    query: QuantizedFeatures
    thumbnail: bytes
    is_correction: bool = False  # Whether the label is a user's correction of a prediction.

    @property
    def name(self) -> str:
        """The text <class>/<file name>, which several examples may share."""
        return f"{self.label}/{self.file_name}"


@dataclass(frozen=True)
class TrainingSet:
    """A classifier's classes and photos.

    The photos are sorted by digest, so that no result depends on their names or their order.

    Attributes:
        classes: The labels, in the user's order.
        examples: The labelled photos. A photo occurs at most once in each class.
        unlabelled: The query features of the unlabelled photos.
        unrelated: The query features of a few generated images, which belong to no class.
    """

    classes: list[str]
    examples: list[Example]
    unlabelled: list[QuantizedFeatures]
    unrelated: list[QuantizedFeatures]

    def add_examples(self, new_examples: Sequence[Example]) -> Self:
        """Return a copy with `new_examples`, which replace existing examples of the same photos."""
        new_digests = {example.digest for example in new_examples}
        examples = [example for example in self.examples if example.digest not in new_digests]
        classes = dict.fromkeys([*self.classes, *(example.label for example in new_examples)])
        unique_examples = {
            (example.digest, str(example.label)): example for example in [*examples, *new_examples]
        }
        sorted_examples = [unique_examples[key] for key in sorted(unique_examples)]
        return self._replace_examples(sorted_examples, classes)

    def remove_classes(self, labels: Sequence[str]) -> Self:
        """Return a copy without the classes `labels`, or raise InputError if one does not exist."""
        for label in labels:
            if label not in self.classes:
                raise InputError(
                    f"Cannot remove the class {label!r}, because the classifier has only these "
                    f"classes: {', '.join(map(str, self.classes))}."
                )
        examples = [example for example in self.examples if example.label not in labels]
        return self._replace_examples(examples, self.classes)

    def list_corrections(self) -> list[Example]:
        """Return the examples that are corrections."""
        return [example for example in self.examples if example.is_correction]

    def list_class_indices(self) -> list[int]:
        """Return each example's index into `classes`."""
        index_by_label = {label: index for index, label in enumerate(self.classes)}
        return [index_by_label[example.label] for example in self.examples]

    def list_example_names(self) -> list[str]:
        """Return a unique name of the form <class>/<file name> for each example."""
        names = []
        name_counts: Counter[str] = Counter()
        for example in self.examples:
            name = example.name
            name_counts[name] += 1
            names.append(name if name_counts[name] == 1 else f"{name} ({name_counts[name]})")
        return names

    def _replace_examples(self, examples: list[Example], classes: Iterable[str]) -> Self:
        """Return a copy with `examples`, and with those of `classes` that have an example."""
        labels = {example.label for example in examples}
        return replace(
            self, classes=[label for label in classes if label in labels], examples=examples
        )


def encode_examples(
    source: EmbeddingSource, photos_by_label: Mapping[str, Sequence[Photo]]
) -> list[Example]:
    """Return an `Example` for each photo in `photos_by_label`, in the same order."""
    identities = [
        (label, Path(photo).name if isinstance(photo, str | Path) else f"photo {number}")
        for label, photos in photos_by_label.items()
        for number, photo in enumerate(photos, 1)
    ]
    photos = [photo for class_photos in photos_by_label.values() for photo in class_photos]
    encoded_photos = source.iter_encoded_photos(photos, "examples", needs_support=True)
    examples = []
    for encoded, (label, file_name) in zip(encoded_photos, identities, strict=True):
        assert encoded.support is not None
        support = QuantizedFeatures.from_features(encoded.support)
        query = QuantizedFeatures.from_features(encoded.query)
        thumbnail = create_example_thumbnail(encoded.thumbnail)
        examples.append(Example(label, file_name, encoded.digest, support, query, thumbnail))
    return examples


def encode_unlabelled_photos(
    source: EmbeddingSource, photos: Sequence[Photo], progress_label: str
) -> list[QuantizedFeatures]:
    """Return the query features of the distinct `photos`, sorted by digest."""
    features_by_digest = {
        encoded.digest: QuantizedFeatures.from_features(encoded.query)
        for encoded in source.iter_encoded_photos(photos, progress_label)
    }
    return [features_by_digest[digest] for digest in sorted(features_by_digest)]
