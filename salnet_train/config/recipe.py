"""The settings of a recipe, which describe how to train. docs/recipes.md explains each one."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from salnet_train.config.fields import NULLABLE, Fraction, Name
from salprep.limits import MAX_EPISODE_ITEMS
from salprep.runtime.settings import Settings


class ModelOptions(NamedTuple):
    """The training settings that affect inference. Some models ignore them."""

    pool_each_pair: bool = False
    mirrors: bool = False
    shot: int = 1


class OptimizationConfig(Settings):
    """The optimizer settings that pre-training and episodic training share."""

    steps: PositiveInt
    optimiser: Literal["adam", "muon"]
    rate: PositiveFloat  # The base learning rate.
    halve_every: NonNegativeInt = 0  # In steps. 0 selects a warm-up and a linear decay instead.
    clip: NonNegativeFloat = 0.0  # The maximum gradient norm of each network. 0 disables clipping.
    weight_decay: NonNegativeFloat = 0.03  # Applies only to the filters that Muon updates.


class Phase(Settings):
    """A range of pre-training steps with one image size and one augmentation strength."""

    until: Fraction = 1.0  # The fraction of all steps at which the phase ends.
    scale: Fraction = 1.0  # The side of the training images, relative to the stored side.
    crop: Fraction = 1.0  # The minimum fraction of an image's area that a random crop covers.


class PretrainingConfig(OptimizationConfig):
    """The training of FEMN as a classifier of the training classes."""

    batch_size: int = Field(ge=2, le=MAX_EPISODE_ITEMS)
    phases: tuple[Phase, ...] = (Phase(),)

    @model_validator(mode="after")
    def check_phases_cover_steps(self) -> Self:
        """Require that the phases are in order, and that the last one ends at the final step."""
        ends = [phase.until for phase in self.phases]
        if ends != sorted(set(ends)) or ends[-1:] != [1]:
            raise ValueError(
                f"the phases' `until` values must increase and end at 1, but they are {ends}."
            )
        return self

    def get_phase(self, step: int) -> Phase:
        """Return the phase that contains the step index `step`."""
        return next(phase for phase in self.phases if step + 1 <= phase.until * self.steps)


class HallucinationConfig(Settings):
    """How pre-training mixes the images of a method that hallucinates."""

    fraction: Fraction = 0.5  # The fraction of each batch that gets another image's background.
    foreground_weight: Fraction = 0.7  # The weight of the foreground's class in a mixed label.
    alpha: NonNegativeFloat = 1.0  # The α of the similarity prior, for a method that has a prior.


class EpisodicTrainingConfig(OptimizationConfig):
    """The training of the whole model on episodes."""

    queries: PositiveInt  # The number of query images per class.
    loss: Literal["squared_error", "cross_entropy"]
    femn_rate: NonNegativeFloat = 1.0  # FEMN's learning rate, relative to the head's.
    pool_each_pair: bool = False  # Pool each feature map instead of each class's summed map.
    mirrors: bool = False  # At inference, pool each image together with its horizontal flip.

    @property
    def model_options(self) -> ModelOptions:
        return ModelOptions(self.pool_each_pair, self.mirrors)


class EvaluationConfig(Settings):
    """The number of evaluation episodes, and the number of queries per class in each episode."""

    episodes: int = Field(ge=2)
    queries: PositiveInt


class ValidationConfig(EvaluationConfig):
    """The evaluation during training that selects the best weights."""

    every: PositiveInt  # The number of steps between validations.


class Recipe(Settings):
    """All training and evaluation settings that do not depend on the method."""

    pretraining: Annotated[PretrainingConfig | None, NULLABLE] = None
    pretraining_hallucination: Annotated[HallucinationConfig | None, NULLABLE] = None
    episodic: EpisodicTrainingConfig
    # If positive, a run with several shots starts from the 1-shot run and takes this many steps.
    continued_steps: NonNegativeInt = 0
    validation: ValidationConfig
    test: EvaluationConfig
    # Overrides of the methods' default settings, by method name.
    methods: dict[Name, dict[str, Any]] = Field(default_factory=dict)
