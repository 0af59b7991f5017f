"""The schema of the workflow's settings, and the merging of overrides with their defaults."""

from collections.abc import Collection
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    create_model,
    field_validator,
    model_validator,
)

from salnet_train.config.columns import NO_DETECTOR, Axis, Framing, QueryBackgrounds
from salnet_train.config.defaults import read_default_settings
from salnet_train.config.fields import NULLABLE, ImageSize, Name, OneOrMany, Threshold, Way
from salnet_train.config.method import BackboneName, Method
from salnet_train.config.overrides import normalize_overrides
from salnet_train.config.protocol import PROTOCOLS, ProtocolName
from salnet_train.config.recipe import Recipe
from salnet_train.config.run import (
    EpisodicRunConfig,
    PretrainingRunConfig,
    resolve_pretraining_hallucination,
)
from salprep.detectors import DETECTORS, validate_detector_settings
from salprep.errors import InputError
from salprep.runtime.settings import Settings, merge_settings, validate_settings

GLOBAL_SETTINGS = {"data_dir", "gpu", "datasets"}  # These cannot differ between datasets.

Radius = Annotated[float, Field(ge=0, le=0.5)]
OpenMicPart = Literal["p1", "p2", "p3", "p4"]

_TRAINING_FIELDS: dict[str, Any] = {
    name: (Annotated[spec.training_schema | None, NULLABLE], None)
    for name, spec in DETECTORS.items()
    if spec.training_schema
}
if TYPE_CHECKING:
    DetectorTraining = Settings
else:
    # The schema of `detector_training`, with one optional field for each trainable detector.
    DetectorTraining = create_model("DetectorTraining", __base__=Settings, **_TRAINING_FIELDS)


class Radii(Settings):
    """The two dilation radii, as fractions of the image's side."""

    r1: Radius
    r2: Radius


class Sweep(Settings):
    """The values of each setting that an experiment varies. An empty field is not varied.

    The order of the fields is the order in which the table's rows are sorted.
    """

    test_on: OneOrMany[str] = ()
    part: OneOrMany[OpenMicPart] = ()
    way: OneOrMany[Way] = ()
    test_way: OneOrMany[Way] = ()
    shot: OneOrMany[PositiveInt] = ()
    test_shot: OneOrMany[PositiveInt] = ()
    query_backgrounds: OneOrMany[QueryBackgrounds] = ()
    size: OneOrMany[ImageSize] = ()
    framing: OneOrMany[Framing] = ()
    backbone: OneOrMany[BackboneName] = ()
    method: OneOrMany[Name] = ()
    detector: OneOrMany[Name] = ()
    alpha: OneOrMany[NonNegativeFloat] = ()
    beta: OneOrMany[NonNegativeFloat] = ()
    tau: OneOrMany[Threshold] = ()


class Experiment(Settings):
    """A result table with one row for each combination of the values in `sweep`."""

    sweep: Sweep
    axis: Axis  # The column that the plot's horizontal axis shows.
    baseline: str = ""  # The method that the others are compared with. Empty selects the first.
    paper_table: int = Field(default=0, ge=0, le=4)  # The paper's table to compare with, or 0.


class WorkflowConfig(Settings):
    """The workflow's settings for one dataset. config/config.yaml describes each of them."""

    data_dir: str
    gpu: bool
    size: ImageSize
    framing: Framing
    skip_bad_images: bool
    detectors: dict[Name, dict[str, Any]]
    detector_training: DetectorTraining
    radii: Radii
    detector: Name
    object_detector: Name
    method: Name
    way: Way
    shots: OneOrMany[PositiveInt] = Field(min_length=1)
    recipe: Name
    protocol: ProtocolName
    part: OpenMicPart
    seeds: OneOrMany[NonNegativeInt] = Field(min_length=1)
    pretraining_seed: Annotated[NonNegativeInt | None, NULLABLE]
    split: Literal["val", "test"]
    test_on: Annotated[str | None, NULLABLE]
    test_way: Annotated[Way | None, NULLABLE]
    test_shot: Annotated[PositiveInt | None, NULLABLE]
    query_backgrounds: QueryBackgrounds
    test_seed: NonNegativeInt
    methods: dict[Name, Method]
    recipes: dict[Name, Recipe]
    experiments: dict[Name, Experiment]
    datasets: dict[str, dict[str, Any]]

    @field_validator("detectors")
    @classmethod
    def validate_detectors(cls, detectors: dict[str, Any]) -> dict[str, Any]:
        """Check the names of `detectors`, and validate each one's settings by its schema."""
        _check_name_suffixes(detectors, "detector")
        if reserved_names := detectors.keys() & {NO_DETECTOR, "all"}:
            raise ValueError(f"the name '{min(reserved_names)}' is reserved. Choose another name.")
        return {name: validate_detector_settings(name, value) for name, value in detectors.items()}

    @model_validator(mode="after")
    def check_detector_weights(self) -> Self:
        """Reject a detector that is both trained by the workflow and given a weights file."""
        for name, training in self.detector_training:
            if training and self.detectors[name]["weights"]:
                raise ValueError(
                    f"detectors.{name}.weights and detector_training.{name} are both set. Remove "
                    "one of them."
                )
        return self

    @model_validator(mode="after")
    def check_names(self) -> Self:
        """Reject an ambiguous experiment name, and any reference to an undefined name."""
        _check_name_suffixes(self.experiments, "experiment")
        methods, detectors = {self.method}, {self.detector, self.object_detector}
        for experiment in self.experiments.values():
            methods |= {*experiment.sweep.method, experiment.baseline} - {"own", ""}
            detectors |= set(experiment.sweep.detector) - {"all"}
        _check_names_defined("method", methods, self.methods)
        _check_names_defined("detector", detectors, self.detectors)
        _check_names_defined("recipe", {self.recipe}, self.recipes)
        return self

    @property
    def selected_recipe(self) -> Recipe:
        return self.recipes[self.recipe]

    @property
    def selected_method(self) -> Method:
        return self.methods[self.method]

    def build_pretraining_run(
        self, method: Method, seed: int = 0, part: str = ""
    ) -> PretrainingRunConfig:
        """Return the settings that pre-train `method` with `seed`, on Open MIC's `part` if set.

        Raises:
            InputError: If the method or the recipe has no pre-training.
        """
        if "pretraining" not in method.training_stages:
            raise InputError(
                f"network={method.network} is not trainable, so it has no pre-training. Select "
                "another method."
            )
        if self.selected_recipe.pretraining is None:
            raise InputError(
                f"The recipe '{self.recipe}' has no pre-training. Select a recipe that defines "
                "`pretraining`, such as fast."
            )
        settings = {
            "architecture": method.architecture,
            "source": method.architecture.hash_plugin_sources(),
            "pretraining": self.selected_recipe.pretraining,
            "hallucination": resolve_pretraining_hallucination(self.selected_recipe, method),
        }
        return validate_settings(
            PretrainingRunConfig, self._get_run_settings(seed, part) | settings
        )

    def build_episodic_run(self, shot: int, seed: int = 0, part: str = "") -> EpisodicRunConfig:
        """Return the settings that train the selected method with `shot`, `seed` and `part`."""
        settings = {
            "method": self.method,
            "hallucination": self.selected_method,
            "source": self.selected_method.hash_plugin_sources(),
            "way": self.way,
            "shot": shot,
            "mixed_crops": PROTOCOLS[self.protocol].mixed_crops,
            "episodic": self.selected_recipe.episodic,
            "validation": self.selected_recipe.validation,
        }
        return validate_settings(EpisodicRunConfig, self._get_run_settings(seed, part) | settings)

    def _get_run_settings(self, seed: int, part: str) -> dict[str, Any]:
        """Return the settings that pre-training runs and episodic runs share."""
        trainval = PROTOCOLS[self.protocol].trainval
        return {"recipe": self.recipe, "seed": seed, "part": part, "trainval": trainval}


def load_config(
    overrides: dict[str, Any] | None = None, dataset: str | None = None
) -> WorkflowConfig:
    """Merge the user's `overrides` with the defaults, and validate the result.

    With `dataset`, the order of increasing precedence is: the defaults, the defaults for that
    dataset, `overrides`, and the overrides for that dataset.

    Raises:
        InputError: If a setting is unknown or invalid.
    """
    defaults = read_default_settings()
    overrides = normalize_overrides(WorkflowConfig, overrides or {}, defaults)
    config = _merge_layers(defaults, overrides)
    if dataset is None:
        return config
    dataset_defaults = defaults.get("datasets", {}).get(dataset, {})
    dataset_overrides = overrides.get("datasets", {}).get(dataset, {})
    if global_keys := dataset_overrides.keys() & GLOBAL_SETTINGS:
        raise InputError(
            f"{min(global_keys)} applies to all datasets, so it cannot be set under "
            f"datasets.{dataset}."
        )
    return _merge_layers(defaults, dataset_defaults, overrides, dataset_overrides)


def _merge_layers(defaults: dict[str, Any], *layers: dict[str, Any]) -> WorkflowConfig:
    """Merge `layers` over `defaults`, and validate the result.

    The selected recipe's `methods` override `defaults`, and `layers` override both. A first merge
    determines which recipe is selected.
    """
    recipe = validate_settings(WorkflowConfig, merge_settings(defaults, *layers)).selected_recipe
    settings = merge_settings(defaults, {"methods": recipe.methods}, *layers)
    return validate_settings(WorkflowConfig, settings)


def _check_name_suffixes(names: Collection[str], name_type: str) -> None:
    """Raise ValueError if one of `names` ends in "_" followed by another of `names`.

    Such a pair makes the path results/{dataset}_{name} ambiguous. `name_type` is "detector" or
    "experiment", for the error message.
    """
    for name, suffix in product(names, repeat=2):
        if name.endswith(f"_{suffix}"):
            raise ValueError(
                f"the {name_type} name '{name}' must not end in '_{suffix}', because "
                f"'{suffix}' is another {name_type}."
            )


def _check_names_defined(name_type: str, used_names: set[str], definitions: dict[str, Any]) -> None:
    """Raise ValueError if one of `used_names` is not a key of `definitions`."""
    if undefined_names := used_names - definitions.keys():
        raise ValueError(
            f"there is no {name_type} '{min(undefined_names)}'. Choose from "
            f"{', '.join(definitions)}."
        )
