"""The stores that the workflow builds for one dataset, detector and image size."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from salnet_train.config.columns import DEFAULT_FRAMING, NO_DETECTOR, Framing
from salnet_train.plan import paths
from salnet_train.plan.datasets import Dataset
from salprep.errors import InputError
from salprep.io.hashing import hash_json

_IMAGES_PER_SHARD = 10_000
# For fewer images, most of a detection job's time is its start-up, which threads do not shorten.
_MIN_IMAGES_PER_THREAD = 1000


@dataclass(frozen=True)
class Stores:
    """The paths and settings of the stores of `detector` on one variant of `dataset`.

    Attributes:
        dataset: The source of the images.
        detector: The detector of the masks, or NO_DETECTOR.
        size: The side of the images, in pixels.
        framing: Whether the photos are cropped around their objects.
        is_shifted: Whether the images are composites, whose objects lie on other backgrounds.
    """

    dataset: Dataset
    detector: str
    size: int
    framing: Framing = DEFAULT_FRAMING
    is_shifted: bool = False

    @classmethod
    def from_config(cls, dataset: Dataset, detector: str) -> Self:
        """Return the stores of `detector` with the size and the framing that `dataset` sets."""
        return cls(dataset, detector, dataset.config.size, dataset.config.framing)

    @classmethod
    def from_directory(cls, dataset: Dataset, detector: str, variant_directory: str) -> Self:
        """Return the stores of `detector` whose paths have the field `variant_directory`."""
        size_match = re.match(r"/size(\d+)", variant_directory)
        return cls(
            dataset,
            detector,
            size=int(size_match[1]) if size_match else dataset.config.size,
            framing="object" if paths.CROPPED_DIRECTORY in variant_directory else "whole",
            is_shifted=paths.SHIFTED_DIRECTORY in variant_directory,
        )

    @property
    def variant_directory(self) -> str:
        """The field `variant_directory` of the stores' paths."""
        directory = "" if self.size == self.dataset.config.size else f"/size{self.size}"
        if self.framing == "object":
            directory += paths.CROPPED_DIRECTORY
        if self.is_shifted:
            directory += paths.SHIFTED_DIRECTORY
        return directory

    @property
    def uses_object_detector(self) -> bool:
        """Whether the images depend on the setting `object_detector`."""
        return self.framing == "object" or self.is_shifted

    @property
    def image_count(self) -> int:
        """The number of images in each store. There are no composites of the training split."""
        return sum(
            count
            for (split, _), count in self.dataset.entries.class_sizes.items()
            if not (self.is_shifted and split == "train")
        )

    @property
    def pixel_count(self) -> int:
        """The total number of pixels of the images in each store."""
        return self.image_count * self.size**2

    @property
    def image_path(self) -> str:
        """The path of the image store."""
        return self._format_path(paths.IMAGE_STORE)

    @property
    def main_path(self) -> str:
        """The path of the saliency store, or of the image store if there is no detector."""
        if self.detector == NO_DETECTOR:
            return self.image_path
        return self._format_path(paths.SALIENCY_STORE)

    @property
    def shard_paths(self) -> list[str]:
        """The paths of the detector's shards, each of which one job writes.

        Raises:
            InputError: The detector reads precomputed maps, but the images are not the originals.
        """
        shard_count = math.ceil(self.image_count / _IMAGES_PER_SHARD)
        if "maps" in self.dataset.config.detectors.get(self.detector, {}):
            if self.uses_object_detector:
                raise InputError(
                    f"The detector {self.detector} only reads precomputed maps of the original "
                    "images, so it does not support framing=object or query_backgrounds=shifted."
                )
            # With precomputed maps, each shard would list the whole directory again, and its
            # error message would name only the bad maps of that shard.
            shard_count = 1
        return [
            self._format_path(paths.SHARD_STORE, shard=index, shards=shard_count)
            for index in range(shard_count)
        ]

    @property
    def dilated_paths(self) -> list[str]:
        """The path of the dilated store of each radius."""
        radii = dict(self.dataset.config.radii)
        return [self._format_path(paths.DILATED_STORE, radius=name) for name in radii]

    def count_threads_per_shard(self, core_count: int) -> int:
        """Return the threads with which the shards, run in parallel, use `core_count` cores."""
        thread_count = min(core_count, self.image_count // _MIN_IMAGES_PER_THREAD)
        return max(1, thread_count // len(self.shard_paths))

    def list_variant_labels(self) -> list[str]:
        """Return the labels that distinguish these images from the original ones in a name.

        The last label is a hash of the object detector's settings. Original images have no label.
        """
        if not self.uses_object_detector:
            return []
        labels = ["cropped"] if self.framing == "object" else []
        if self.is_shifted:
            labels.append("shifted")
        detector = self.dataset.config.object_detector
        metadata = self.dataset.detector_metadata[detector]
        return [*labels, hash_json([metadata, self.dataset.list_trained_weights(detector)])[:8]]

    def get_shifted(self) -> Self:
        """Return the same detector's stores of the composites of these images."""
        return replace(self, is_shifted=True)

    def get_composite_source(self) -> Self:
        """Return the stores whose masks separate the objects of the composites."""
        return replace(self, detector=self.dataset.config.object_detector, is_shifted=False)

    def get_inputs(self, include_dilated: bool) -> dict[str, Any]:
        """Return the named Snakemake inputs of a job that trains or evaluates on the stores."""
        return {"store": self.main_path, "dilated": self.dilated_paths if include_dilated else []}

    def build_options(self, include_dilated: bool) -> list[str]:
        """Return a `--dilated` option for each radius if `include_dilated`, or an empty list."""
        return [f"--dilated={path}" for path in self.dilated_paths] if include_dilated else []

    def get_settings(self, include_dilated: bool) -> dict[str, Any]:
        """Return the settings that determine the stores, with the radii if `include_dilated`."""
        settings = {"size": self.size, **self.dataset.detector_metadata.get(self.detector, {})}
        if self.framing != DEFAULT_FRAMING:
            settings["framing"] = self.framing
        if include_dilated:
            settings["radii"] = list(dict(self.dataset.config.radii).values())
        return settings

    def _format_path(self, template: str, **fields: object) -> str:
        """Fill `template` with the dataset, variant and detector, and with any further `fields`."""
        return template.format(
            dataset=self.dataset.name,
            variant_directory=self.variant_directory,
            detector=self.detector,
            **fields,
        )


def list_mask_stores(dataset: Dataset) -> list[str]:
    """Return the saliency and dilated stores of each detector of `dataset`."""
    store_paths = []
    for detector in dataset.config.detectors:
        stores = Stores.from_config(dataset, detector)
        store_paths += [stores.main_path, *stores.dilated_paths]
    return store_paths
