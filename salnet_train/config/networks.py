"""The values of the setting `network`. Each selects a model class and its default components."""

from typing import Literal, NamedTuple

NetworkName = Literal["salnet", "unsegmented", "sosn", "relation_net", "plain", "frozen"]
TrainingStage = Literal["pretraining", "episodic"]  # The names of two sections of a recipe.

_COMPONENT_SETTINGS = frozenset({"backbone", "pooling", "head", "score_each_pair"})
_HALLUCINATION_SETTINGS = frozenset(
    {"shared_encoder", "mixing", "alpha", "tau", "beta", "teacher", "dilated", "function"}
)
_ENCODER_SETTINGS = frozenset({"encoder", "encoder_size", "foreground"})


class NetworkSpec(NamedTuple):
    """The model class, default components, settings and training of one value of `network`."""

    pooling: str  # The default entry of POOLINGS.
    head: str  # The default entry of HEADS.
    uses_masks: bool = False  # Whether the model separates foreground and background.
    has_mixer: bool = False  # Whether FEMN's mixing network follows the backbone.
    settings: frozenset[str] = _COMPONENT_SETTINGS  # The supported method settings.
    training_stages: tuple[TrainingStage, ...] = ("pretraining", "episodic")
    model_class: str = "salnet_train.models.salnet:SalNet"


NETWORKS: dict[NetworkName, NetworkSpec] = {
    "salnet": NetworkSpec(
        "second_order",
        "simnet",
        uses_masks=True,
        has_mixer=True,
        settings=_COMPONENT_SETTINGS | _HALLUCINATION_SETTINGS,
    ),
    "unsegmented": NetworkSpec("second_order", "simnet", has_mixer=True),
    "sosn": NetworkSpec("sosn", "sosn"),
    "relation_net": NetworkSpec("none", "relation_net"),
    "plain": NetworkSpec("grid", "cosine"),
    "frozen": NetworkSpec(
        pooling="",  # The model has its own pooling and its own head.
        head="",
        uses_masks=True,
        settings=_ENCODER_SETTINGS,
        training_stages=(),
        model_class="salnet_train.models.frozen.model:FrozenEncoderModel",
    ),
}
