"""The store metadata that runs and evaluations record. This module does not import torch."""

from collections.abc import Sequence
from typing import Annotated, Any

import h5py
from pydantic import BaseModel, ConfigDict

from salnet_train.config.columns import DEFAULT_FRAMING, NO_DETECTOR, Framing
from salnet_train.config.fields import OMITTED_IF_NONE, omit_if_equal
from salprep.io.store import read_store_origin, read_store_settings


class CompositeOrigin(BaseModel):
    """The inputs from which a store of composites was created."""

    images: str  # The fingerprint of the image store of the original images.
    object_detector: dict[str, Any]  # The name and settings of the detector of the objects.
    seed: int


class StoreMetadata(BaseModel):
    """The origin of a store's images and masks. The detector's settings are extra fields."""

    model_config = ConfigDict(extra="allow", frozen=True)

    detector: str  # NO_DETECTOR for an image store, and "" if it is not known.
    dataset: str
    size: int
    source_size: str
    form: str
    skipped_images: int
    fingerprint: str
    radii: list[float]  # The radii of the dilated stores that were opened with the store.
    framing: Annotated[Framing, omit_if_equal(DEFAULT_FRAMING)] = DEFAULT_FRAMING
    # The name and settings of the detector by which the photos were cropped.
    object_detector: Annotated[dict[str, Any] | None, OMITTED_IF_NONE] = None
    composite: Annotated[CompositeOrigin | None, OMITTED_IF_NONE] = None

    def list_object_detectors(self) -> list[str]:
        """Return the names of the detectors by which the images were cropped or composited."""
        detectors = self.object_detector, self.composite.object_detector if self.composite else None
        return [detector["detector"] for detector in detectors if detector]


def read_store_metadata(store: h5py.File, dilated_stores: Sequence[h5py.File]) -> StoreMetadata:
    """Return the metadata of `store`, including the radius of each of `dilated_stores`."""
    fields = read_store_settings(store) | read_store_origin(store)
    fields.setdefault("detector", NO_DETECTOR)
    radii = [read_store_settings(dilated_store)["radius"] for dilated_store in dilated_stores]
    return StoreMetadata(**fields, fingerprint=store.attrs["fingerprint"], radii=radii)
