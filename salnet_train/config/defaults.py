"""The default settings, which are stored in config/config.yaml."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from salprep.runtime.settings import parse_settings

# The directory of the Snakefile. It is bundled/ in a wheel, and the root of a checkout.
_BUNDLED_DIRECTORY = Path(__file__).parents[1] / "bundled"
WORKFLOW_DIRECTORY = (
    _BUNDLED_DIRECTORY if _BUNDLED_DIRECTORY.is_dir() else Path(__file__).parents[2]
)

DEFAULTS_PATH = WORKFLOW_DIRECTORY / "config" / "config.yaml"


def read_default_settings() -> dict[str, Any]:
    """Return the contents of config/config.yaml, without validating them."""
    return deepcopy(_parse_defaults_file())


@cache
def _parse_defaults_file() -> dict[str, Any]:
    """Parse config/config.yaml once, because planning needs the defaults for every dataset."""
    return parse_settings(DEFAULTS_PATH.read_text(encoding="utf-8"))
