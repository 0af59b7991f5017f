"""Schemas for the settings of the detectors, and for the arguments of `salprep train`."""

from pydantic import Field, NonNegativeInt, PositiveInt

from salprep.limits import MAX_IMAGE_SIZE
from salprep.runtime.plugins import ImportPath
from salprep.runtime.settings import Settings


class RbdSettings(Settings):
    """The settings of RBD. `superpixels` is the approximate number of superpixels per image."""

    superpixels: int = Field(400, ge=16, le=2000)


class NetworkSettings(Settings):
    """The settings of a learned detector. An empty `weights` path selects the bundled weights."""

    weights: str = ""


class CustomDetectorSettings(Settings):
    """The settings of a custom detector. Exactly one of `maps` and `function` must be set.

    Attributes:
        maps: A directory of precomputed saliency maps.
        function: The import path of a function that computes the saliency map of one image.
    """

    maps: str = ""
    function: ImportPath = ""


class NetworkTrainingSettings(Settings):
    """The arguments that every `salprep train` subcommand takes.

    A field that is None is not passed to the subcommand, so the subcommand's default applies.
    """

    images: str
    backbone: str | None = None
    size: int | None = Field(None, ge=64, le=MAX_IMAGE_SIZE)
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    backbone_rate: float | None = Field(None, ge=0)
    seed: NonNegativeInt | None = None


class MnlTrainingSettings(NetworkTrainingSettings):
    """The arguments of `salprep train mnl`."""

    variance_step: float | None = Field(None, ge=0, le=1)
    refinements: NonNegativeInt | None = None
    encoder: str | None = None
    encoder_size: int | None = Field(None, ge=64, le=MAX_IMAGE_SIZE)


class RfcnTrainingSettings(NetworkTrainingSettings):
    """The arguments of `salprep train rfcn`."""

    masks: str
    passes: PositiveInt | None = None
