"""A dataset as the workflow plans it: its images, its settings and its detectors."""

import json
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

from salnet_train.artifacts import HASH_CACHE_DIRECTORY
from salnet_train.config.columns import DEFAULT_FRAMING, NO_DETECTOR, Framing
from salnet_train.config.protocol import Subset
from salnet_train.config.workflow import Experiment, WorkflowConfig
from salnet_train.plan import paths
from salnet_train.plan.detectors import DetectorTraining
from salnet_train.plan.errors import UnknownTargetError
from salprep.datasets import get_dataset_format, list_dataset
from salprep.datasets.entries import Entries
from salprep.datasets.split_file import get_split_file_path
from salprep.detectors import get_detector_metadata
from salprep.io.content_hashes import hash_files
from salprep.io.hashing import hash_json
from salprep.runtime.stage_versions import STAGE_VERSIONS

DEMO_NAME = "demo"


class Dataset:
    """A dataset with its resolved settings.

    Attributes:
        name: The dataset's name in paths and tables.
        directory: The directory of the dataset's images, or None for the built-in demo.
        config: The workflow's settings, including the overrides for this dataset.
    """

    def __init__(self, name: str, directory: Path | None, config: WorkflowConfig) -> None:
        self.name = name
        self.directory = directory
        self.config = config

    @cached_property
    def has_parts(self) -> bool:
        """Whether the dataset is divided into parts, as Open MIC is."""
        return self.directory is not None and get_dataset_format(self.directory).has_parts

    @cached_property
    def entries(self) -> Entries:
        """The dataset's images, in the row order of its stores."""
        if self.directory is None:
            # This module loads OpenCV, which planning does not need for other datasets.
            from salprep.datasets.demo import list_demo_entries

            return Entries(list_demo_entries())
        # The split file is not a rule's output, because users edit it and all sizes share it.
        image_store = paths.IMAGE_STORE.format(dataset=self.name, variant_directory="")
        return list_dataset(self.directory, get_split_file_path(Path(image_store), self.name))

    @cached_property
    def stamp(self) -> str:
        """A hash of everything that determines which images the dataset's stores contain."""
        return hash_json([self._hash_contents(), self.config.skip_bad_images])

    @cached_property
    def detector_trainings(self) -> dict[str, DetectorTraining]:
        """The training jobs that the setting `detector_training` requests, by detector name."""
        return {
            detector: DetectorTraining(detector, settings, self.config.skip_bad_images)
            for detector, settings in dict(self.config.detector_training).items()
            if settings
        }

    @cached_property
    def detector_metadata(self) -> dict[str, dict[str, Any]]:
        """Everything that determines each detector's maps, by detector name.

        A detector that the workflow trains has only its name here, because its weights file may
        not exist yet. Snakemake tracks that file as an input instead.
        """
        metadata: dict[str, dict[str, Any]] = {}
        for detector, settings in self.config.detectors.items():
            if detector in self.detector_trainings:
                metadata[detector] = {"detector": detector}
            else:
                metadata[detector] = get_detector_metadata(detector, settings, HASH_CACHE_DIRECTORY)
        return metadata

    def get_experiment(self, name: str) -> Experiment:
        """Return the experiment called `name`, or raise `UnknownTargetError`."""
        if name not in self.config.experiments:
            raise UnknownTargetError(
                f"The dataset {self.name} has no experiment {name}. Choose from "
                f"{', '.join(self.config.experiments)}."
            )
        return self.config.experiments[name]

    def get_class_sizes(self, subset: Subset, mixed_crops: bool) -> dict[str, int]:
        """Return how many images of each class in `subset` one episode can use.

        Unless `mixed_crops` is true, an episode uses at most one crop of each photo.
        """
        counts = (
            self._photo_counts if self.has_parts and not mixed_crops else self.entries.class_sizes
        )
        splits = subset.splits
        return {label: count for (split, label), count in sorted(counts.items()) if split in splits}

    def list_trained_weights(self, detector: str) -> list[str]:
        """Return a list with the path of the weights that the workflow trains for `detector`.

        The list is empty if the workflow does not train `detector`.

        Raises:
            UnknownTargetError: `detector` is not among the dataset's detectors.
        """
        if detector != NO_DETECTOR and detector not in self.config.detectors:
            raise UnknownTargetError(
                f"The dataset {self.name} has no detector {detector}. Choose from "
                f"{', '.join(self.config.detectors)}."
            )
        training = self.detector_trainings.get(detector)
        return [training.weights_path] if training else []

    def get_detection_settings(self, detector: str) -> dict[str, Any]:
        """Return the settings that the artifact keys of `detector`'s shards and store cover."""
        metadata = self.detector_metadata[detector]
        stage = "precomputed_maps" if "maps" in metadata else "detect"
        return metadata | {"detect_version": STAGE_VERSIONS[stage]}

    def format_detector_settings(self, detector: str) -> str:
        """Return the value of `salprep shard --settings` for `detector`."""
        if trained_weights := self.list_trained_weights(detector):
            return json.dumps({"weights": trained_weights[0]})
        return json.dumps(self.config.detectors[detector])

    def build_ingest_options(self, size: int, framing: Framing = DEFAULT_FRAMING) -> list[str]:
        """Return the options of `salprep ingest` for the image `size` and `framing`."""
        options = [f"--size={size}", f"--name={self.name}", f"--stamp={self.stamp}"]
        if self.config.skip_bad_images:
            options.append("--skip-bad-images")
        if framing == "object":
            detector = self.config.object_detector
            options.append(f"--object-detector={detector}")
            options.append(f"--settings={self.format_detector_settings(detector)}")
        return options

    @cached_property
    def _photo_counts(self) -> Counter[tuple[str, str]]:
        """The number of distinct photos, by split and class."""
        photos = {(entry.split, entry.label, entry.photo) for entry in self.entries}
        return Counter((split, label) for split, label, _ in photos)

    def _hash_contents(self) -> str:
        """Return a hash of the dataset's files and of each image's class and split."""
        if self.directory is None:
            return DEMO_NAME
        file_names = dict.fromkeys(entry.file for entry in self.entries)
        files_hash = hash_files(self.directory, file_names, HASH_CACHE_DIRECTORY)
        # External labels can change while the image files do not, so the entries are hashed too.
        if get_dataset_format(self.directory).has_external_labels:
            return hash_json([files_hash, list(self.entries)])
        return files_hash
