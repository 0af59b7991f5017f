"""The settings of a method, which describe a model. docs/method.md explains each of them."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, model_validator

from salnet_train.config.fields import MIN_IMAGE_SIZE, Threshold
from salnet_train.config.networks import NETWORKS, NetworkName, NetworkSpec, TrainingStage
from salnet_train.config.registries import BACKBONES, HEADS, POOLINGS
from salprep.io.plugin_sources import hash_plugin_source
from salprep.limits import MAX_IMAGE_SIZE
from salprep.runtime.plugins import ImportPath, find_source_file
from salprep.runtime.settings import Settings

DEFAULT_BACKBONE = "conv4"
RELATION_NET_MIN_IMAGE_SIZE = 46  # Four pooling layers reduce a smaller image to no pixels.
# The minimum image size by backbone and head. Any other combination accepts MIN_IMAGE_SIZE.
_MIN_IMAGE_SIZES = {
    ("conv4", "relation_net"): RELATION_NET_MIN_IMAGE_SIZE,
    ("resnet12", "relation_net"): 80,
}

# A run's name contains a hash of its serialized settings. An optional setting is left out while
# it is empty, so that adding a setting to a schema does not rename existing runs.
OMITTED_IF_EMPTY = Field(exclude_if=lambda value: not value)


Mixing = Literal["none", "intra", "inter"]
BackboneName = Annotated[str, AfterValidator(BACKBONES.validate_name)]


class Architecture(Settings):
    """The settings that determine FEMN's layers, and so the pre-training that a method needs.

    An empty `backbone` or `pooling` selects the network's default.
    """

    network: NetworkName = "salnet"
    shared_encoder: bool = False
    backbone: Annotated[BackboneName, OMITTED_IF_EMPTY] = ""
    pooling: Annotated[str, AfterValidator(POOLINGS.validate_name), OMITTED_IF_EMPTY] = ""

    @property
    def network_spec(self) -> NetworkSpec:
        return NETWORKS[self.network]

    @property
    def backbone_name(self) -> str:
        return self.backbone or DEFAULT_BACKBONE

    @property
    def pooling_name(self) -> str:
        return self.pooling or self.network_spec.pooling

    @property
    def segmented(self) -> bool:
        """Whether the model uses saliency masks."""
        return self.network_spec.uses_masks

    @property
    def plugin_paths(self) -> list[str]:
        """The import paths of the user's code among the settings' values."""
        return [name for name in (self.backbone, self.pooling) if ":" in name]

    def hash_plugin_sources(self) -> str:
        """Return a hash of the source files of `plugin_paths`, or "" if there are none."""
        return "".join(hash_plugin_source(find_source_file(path)) for path in self.plugin_paths)


class Method(Architecture):
    """A complete model: an architecture, a hallucination and a head."""

    head: Annotated[str, AfterValidator(HEADS.validate_name), OMITTED_IF_EMPTY] = ""
    mixing: Mixing = "none"
    alpha: NonNegativeFloat = 0.0
    tau: Threshold = 0.0
    beta: NonNegativeFloat = 0.0
    teacher: Literal["no_hallucination", "no_segmentation"] = "no_hallucination"
    dilated: bool = False
    score_each_pair: bool = False
    function: ImportPath = ""
    encoder: str = ""  # The name of a pre-trained timm model.
    encoder_size: int = Field(default=224, ge=32, le=MAX_IMAGE_SIZE)
    foreground: NonNegativeFloat = 1.0  # The weight of the part similarity. 0 disables saliency.

    @model_validator(mode="after")
    def check_settings_have_effect(self) -> Self:
        """Reject a setting that the other settings would make the model ignore."""
        changed_keys = self.model_dump(exclude_defaults=True).keys() - {"network"}
        if ignored_keys := changed_keys - self.network_spec.settings:
            raise ValueError(
                f"network={self.network} does not support the setting {min(ignored_keys)}."
            )
        if "encoder" in self.network_spec.settings and not self.encoder:
            raise ValueError(f"network={self.network} requires encoder, the name of a timm model.")
        mixing_keys = changed_keys & {"mixing", "alpha", "tau", "score_each_pair"}
        if self.function and mixing_keys:
            raise ValueError(
                f"{min(mixing_keys)} cannot be combined with function, which replaces the "
                "built-in mixing."
            )
        if self.alpha and self.mixing == "none":
            raise ValueError(f"alpha={self.alpha} requires mixing=intra or mixing=inter.")
        if self.tau and not self.alpha:
            raise ValueError(f"tau={self.tau} requires alpha > 0, but got alpha={self.alpha}.")
        return self

    @property
    def head_name(self) -> str:
        return self.head or self.network_spec.head

    @property
    def training_stages(self) -> tuple[TrainingStage, ...]:
        """The stages of a recipe that apply to the model. A frozen encoder has none."""
        return self.network_spec.training_stages

    @property
    def segmented(self) -> bool:
        """Whether the model uses saliency masks."""
        return super().segmented and self.foreground > 0

    @property
    def min_image_size(self) -> int:
        """The smallest `size` that is known to work, for checks before any job runs."""
        return _MIN_IMAGE_SIZES.get((self.backbone_name, self.head_name), MIN_IMAGE_SIZE)

    @property
    def plugin_paths(self) -> list[str]:
        """The import paths of the user's code among the settings' values."""
        return super().plugin_paths + [name for name in (self.head, self.function) if ":" in name]

    @property
    def architecture(self) -> Architecture:
        """The subset of the method's settings that pre-training depends on."""
        return Architecture(**self.model_dump(include=set(Architecture.model_fields)))

    @property
    def teacher_method(self) -> "Method":
        """The settings of this method's teacher model in TriR."""
        components = self.model_dump(include={"backbone", "pooling", "head"})
        if self.teacher == "no_segmentation":
            return Method(network="unsegmented", **components)
        return Method(shared_encoder=self.shared_encoder, **components)

    def select_seeds(self, seeds: tuple[int, ...]) -> tuple[int, ...]:
        """Return the `seeds` that give different models. Without training, one seed is enough."""
        return seeds if self.training_stages else seeds[:1]

    def get_mixing_group_size(self, way: int, shot: int) -> int:
        """Return how many support images of a `way`-way `shot`-shot episode swap backgrounds."""
        return {"none": 1, "intra": shot, "inter": way * shot}[self.mixing]
