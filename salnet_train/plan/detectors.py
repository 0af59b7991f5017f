"""The training of a detector's weights, as the workflow plans it."""

from dataclasses import dataclass
from pathlib import Path

from salnet_train.artifacts import HASH_CACHE_DIRECTORY
from salnet_train.artifacts.hashes import hash_images
from salnet_train.plan import paths
from salprep.io.content_hashes import hash_local_model
from salprep.io.hashing import hash_json
from salprep.runtime.settings import Settings

# `salprep train` takes these settings as positional arguments, and all others as options.
_DIRECTORY_SETTINGS = {"images", "masks"}
# The settings that name a pre-trained timm model.
_MODEL_SETTINGS = {"backbone", "encoder"}


@dataclass(frozen=True)
class DetectorTraining:
    """One call of `salprep train`.

    Attributes:
        detector: The detector's name.
        settings: An instance of the detector's `training_schema`.
        skip_bad_images: Whether unreadable training images are skipped.
    """

    detector: str
    settings: Settings
    skip_bad_images: bool

    @property
    def name(self) -> str:
        """The detector's name, followed by a hash of the command's arguments and local models.

        A changed `local-dir:` model therefore gives new weights, and resumes no old checkpoint.
        """
        model_names = self.settings.model_dump(include=_MODEL_SETTINGS, exclude_none=True).values()
        hashed_values = self.build_arguments()
        for model_name in model_names:
            hashed_values += hash_local_model(model_name, HASH_CACHE_DIRECTORY)
        return f"{self.detector}_{hash_json(hashed_values)[:8]}"

    @property
    def weights_path(self) -> str:
        """The path of the weights that the command writes."""
        return paths.DETECTOR_WEIGHTS.format(training=self.name)

    @property
    def input_directories(self) -> list[Path]:
        """The directories in the settings `images` and `masks`. MNL has no `masks`."""
        directories = self.settings.model_dump(include=_DIRECTORY_SETTINGS).values()
        return [Path(directory).expanduser() for directory in directories]

    def hash_inputs(self) -> list[str]:
        """Return a hash of the images in each input directory."""
        return [hash_images(directory) for directory in self.input_directories]

    def build_arguments(self) -> list[str]:
        """Return the arguments of `salprep train` that precede the output path."""
        values = self.settings.model_dump(exclude=_DIRECTORY_SETTINGS, exclude_none=True)
        options = [f"--{key.replace('_', '-')}={value}" for key, value in values.items()]
        if self.skip_bad_images:
            options.append("--skip-bad-images")
        return [self.detector, *options, *map(str, self.input_directories)]
