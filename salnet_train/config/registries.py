"""The registries of backbones, poolings and heads.

The entries are import paths, so that settings can be validated without importing torch.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from salprep.runtime.names import match_known_name
from salprep.runtime.plugins import import_callable

IMPORT_PATH_PATTERN = re.compile(r"\w[\w.]*:\w+")


@dataclass(frozen=True)
class Registry:
    """The built-in classes of one component type, by name.

    The methods also accept the import path `module:attribute` of a user's class as a name.
    """

    component_name: str
    entries: Mapping[str, str]

    def validate_name(self, name: str) -> str:
        """Return `name` in the registry's spelling, or unchanged if it is an import path or empty.

        Raises:
            ValueError: If `name` is not empty, a built-in name or an import path.
        """
        name = match_known_name(name, self.entries)
        if name and name not in self.entries and not IMPORT_PATH_PATTERN.fullmatch(name):
            raise ValueError(
                f"there is no {self.component_name} '{name}'. Choose from "
                f"{', '.join(self.entries)}, or name a class as module:attribute."
            )
        return name

    def load_class(self, name: str) -> Callable[..., Any]:
        """Import and return the class for `name`, a built-in name or an import path."""
        if name in self.entries:
            return resolve_name(self.entries[name])
        return import_callable(name)


BACKBONES = Registry(
    "backbone",
    {
        "conv4": "salnet_train.models.backbones.conv4:Conv4",
        "resnet12": "salnet_train.models.backbones.resnet12:ResNet12",
    },
)

POOLINGS = Registry(
    "pooling",
    {
        "second_order": "salnet_train.models.pooling:SecondOrderPooling",
        "sosn": "salnet_train.models.pooling:SosnPooling",
        "grid": "salnet_train.models.pooling:GridPooling",
        "none": "salnet_train.models.pooling:IdentityPooling",
    },
)

HEADS = Registry(
    "head",
    {
        "simnet": "salnet_train.models.heads.simnet:SimNet",
        "sosn": "salnet_train.models.heads.simnet:SosnHead",
        "relation_net": "salnet_train.models.heads.relation_net:RelationNetHead",
        "protonet": "salnet_train.models.heads.protonet:ProtoNetHead",
        "cosine": "salnet_train.models.heads.cosine:CosineHead",
    },
)
