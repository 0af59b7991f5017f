"""Creation of backbones, poolings and heads by name, with checks for a user's classes."""

import inspect
from typing import Any

from torch import nn

from salnet_train.config.registries import BACKBONES, HEADS, POOLINGS, Registry
from salnet_train.models.heads.base import Head
from salnet_train.models.pooling import Pooling
from salprep.errors import InputError


def create_backbone(name: str) -> nn.Module:
    """Create the backbone `name`, and raise InputError if it is not a valid backbone."""
    backbone = _create_component(BACKBONES, name, nn.Module, "torch.nn.Module")
    if not isinstance(getattr(backbone, "out_channels", None), int):
        raise InputError(
            f"backbone={name} must have the integer attribute out_channels, which is the number "
            "of channels in its feature maps."
        )
    return backbone


def create_pooling(name: str, channel_count: int) -> Pooling:
    """Create the pooling `name` for `channel_count` channels, or raise InputError if invalid."""
    pooling = _create_component(
        POOLINGS, name, Pooling, "salnet.Pooling", channel_count=channel_count
    )
    if type(pooling).descriptor_shape is Pooling.descriptor_shape:
        raise InputError(f"pooling={name} must define the property descriptor_shape.")
    return pooling


def create_head(name: str, descriptor_shape: tuple[int, ...]) -> Head:
    """Create the head `name` for `descriptor_shape`, or raise InputError if it is invalid."""
    return _create_component(HEADS, name, Head, "salnet.Head", descriptor_shape=descriptor_shape)


def _create_component[Component](
    registry: Registry, name: str, base_class: type[Component], base_name: str, **arguments: Any
) -> Component:
    """Call the class or factory `name` of `registry`, passing `arguments` by position.

    Raises:
        InputError: If the factory does not accept `arguments`, or does not return an instance of
            `base_class`. The message refers to `base_class` as `base_name`.
    """
    factory = registry.load_class(name)
    setting = f"{registry.component_name}={name}"
    if inspect.isclass(factory) and not issubclass(factory, base_class):
        raise InputError(f"{setting} must be a subclass of {base_name}.")
    signature = inspect.signature(factory)
    try:
        signature.bind(*arguments.values())
    except TypeError:
        raise InputError(
            f"{setting} must accept the arguments ({', '.join(arguments)}), but it takes "
            f"({', '.join(signature.parameters)})."
        ) from None
    component = factory(*arguments.values())
    if not isinstance(component, base_class):
        raise InputError(
            f"{setting} must return a {base_name}, but it returned a {type(component).__name__}."
        )
    return component
