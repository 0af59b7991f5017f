"""Import of a user's function or class from an import path of the form `module:attribute`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from salprep.errors import InputError

# The type of a setting that is either `module:attribute` or empty.
ImportPath = Annotated[str, Field(pattern=r"^(\w[\w.]*:\w+)?$")]


@contextmanager
def _search_working_directory() -> Iterator[None]:
    """Put the working directory first on `sys.path` in the `with` block, as `python -m` does."""
    directory = str(Path.cwd())
    sys.path.insert(0, directory)
    try:
        yield
    finally:
        sys.path.remove(directory)


def find_source_file(import_path: str) -> Path:
    """Return the source file of the module in `import_path`, without executing that module.

    Args:
        import_path: `module:attribute`. The module is searched for in the working directory first,
            and then among the installed packages.

    Raises:
        InputError: The module does not exist or has no source file.
    """
    module_name = import_path.partition(":")[0]
    try:
        with _search_working_directory():
            spec = find_spec(module_name)
    except ImportError as error:
        raise InputError(
            f"Cannot import '{import_path}': there is no module {module_name} ({error}). "
            "Expected 'module:attribute', without a .py suffix on the module name."
        ) from None
    if spec is None or not spec.has_location:
        raise InputError(
            f"Cannot import '{import_path}': there is no module {module_name} in "
            f"{Path.cwd()} or among the installed packages."
        )
    return Path(str(spec.origin))


def import_callable(import_path: str) -> Callable[..., Any]:
    """Import and return the function or class at `import_path`.

    Args:
        import_path: `module:attribute`. The module is located as in `find_source_file`.

    Raises:
        InputError: The module does not exist, or the attribute is missing or not callable.
    """
    source_path = find_source_file(import_path)
    module_name, _, attribute_name = import_path.partition(":")
    with _search_working_directory():
        attribute = getattr(import_module(module_name), attribute_name, None)
    if not callable(attribute):
        raise InputError(
            f"Cannot import '{import_path}': {source_path} has no function or class named "
            f"'{attribute_name}'."
        )
    return attribute


def import_function(import_path: str) -> Callable[..., Any]:
    """Import the function at `import_path` (`module:attribute`), and return a wrapper of it.

    The wrapper puts the working directory on `sys.path` during each call, so that `import`
    statements inside the function find the user's other modules.

    Raises:
        InputError: The module does not exist, or the attribute is missing or not callable.
    """
    function = import_callable(import_path)
    decorator = _search_working_directory()  # A `contextmanager` is also a function decorator.
    return decorator(function)
