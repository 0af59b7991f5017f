"""The resolved settings of one run. The field names are the keys of `settings` in run.json."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from salnet_train.config.fields import Name, Way
from salnet_train.config.method import OMITTED_IF_EMPTY, Architecture, Method, Mixing
from salnet_train.config.protocol import Part, Subset
from salnet_train.config.recipe import (
    EpisodicTrainingConfig,
    HallucinationConfig,
    PretrainingConfig,
    Recipe,
    ValidationConfig,
)
from salprep.errors import InputError
from salprep.runtime.settings import Settings


class RunConfig(Settings):
    """The settings that pre-training runs and episodic runs share."""

    recipe: Name
    seed: NonNegativeInt
    part: Part = ""
    trainval: bool = False
    store: dict[str, Any] = Field(default_factory=dict)  # The store's expected metadata.

    @property
    def subset(self) -> Subset:
        """The classes that the run trains on."""
        return Subset("train", self.part, self.trainval)


class PretrainingHallucination(HallucinationConfig):
    """A recipe's hallucination settings, together with the method's `mixing` and `dilated`."""

    mixing: Mixing
    dilated: bool


def resolve_pretraining_hallucination(
    recipe: Recipe, method: Method
) -> PretrainingHallucination | None:
    """Return the hallucination with which `recipe` pre-trains `method`, if there is any."""
    config = recipe.pretraining_hallucination
    if config is None or (method.mixing == "none" and not method.dilated):
        return None
    return PretrainingHallucination(
        fraction=config.fraction,
        foreground_weight=config.foreground_weight,
        alpha=config.alpha if method.alpha else 0,
        mixing=method.mixing,
        dilated=method.dilated,
    )


class PretrainingRunConfig(RunConfig):
    """The settings of a run that trains FEMN as a classifier."""

    architecture: Architecture
    source: Annotated[str, OMITTED_IF_EMPTY] = ""  # The hash of the architecture's plugin files.
    pretraining: PretrainingConfig
    hallucination: Annotated[PretrainingHallucination | None, OMITTED_IF_EMPTY] = None

    @property
    def uses_dilation(self) -> bool:
        """Whether the run reads dilated stores."""
        return self.hallucination is not None and self.hallucination.dilated


class EpisodicRunConfig(RunConfig):
    """The settings of a run that trains a complete model on episodes."""

    method: Name
    hallucination: Method  # All settings of the method named `method`.
    source: str = ""  # The hash of the method's plugin files, or of imported weights.
    way: Way
    shot: PositiveInt
    mixed_crops: bool = False
    episodic: EpisodicTrainingConfig
    validation: ValidationConfig

    @property
    def architecture(self) -> Architecture:
        return self.hallucination.architecture

    @property
    def uses_dilation(self) -> bool:
        """Whether the run reads dilated stores."""
        return self.hallucination.dilated

    @property
    def applied_recipe(self) -> str:
        """The name of the recipe that trains the model, or "" if the model needs no training."""
        return self.recipe if self.hallucination.training_stages else ""

    def check_builtin_mixing(self) -> None:
        """Raise InputError unless the setting `mixing` selects the pairs that the model mixes."""
        if "mixing" not in self.hallucination.network_spec.settings or self.hallucination.function:
            raise InputError(
                "Expected a method with network=salnet and no custom `function`, but got the "
                f"method {self.method}."
            )
