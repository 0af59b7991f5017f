"""Hashing of a plugin's source file, together with its local imports and its data files."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from salprep.errors import InputError
from salprep.io.content_hashes import hash_file_once
from salprep.io.hashing import hash_file

# In a checkout, these packages are in the working directory. They are not hashed, because
# `STAGE_VERSIONS` tracks the changes to their code.
_SALNET_PACKAGES = {"salnet", "salnet_train", "salprep"}
# The module-level variable in which a plugin lists the files that it reads.
_INPUTS_VARIABLE = "SALNET_INPUTS"


def hash_plugin_source(source_path: Path) -> str:
    """Return the concatenated hashes of `source_path`, its local imports and their data files.

    A module is local if it is in the working directory or is imported by a relative name. Indirect
    imports are included. The data files are those that a module lists in `SALNET_INPUTS`. The
    result starts with the hash of `source_path`.

    Raises:
        InputError: `SALNET_INPUTS` is not a list of strings, or a listed file does not exist.
    """
    module_paths = [source_path.resolve()]
    data_paths: list[Path] = []
    for module_path in module_paths:  # The loop also visits the paths that it appends.
        try:
            tree = ast.parse(module_path.read_bytes())
        except SyntaxError:
            continue  # The file is a compiled extension, or importing it will report the error.
        data_paths += _iter_data_files(module_path, tree)
        for imported_path in _iter_local_imports(module_path, tree):
            if imported_path not in module_paths:
                module_paths.append(imported_path)
    return "".join([*map(hash_file, module_paths), *map(hash_file_once, data_paths)])


def _iter_data_files(source_path: Path, tree: ast.Module) -> Iterator[Path]:
    """Yield the files that `SALNET_INPUTS` lists in `tree`, the syntax tree of `source_path`."""
    for name in _read_declared_inputs(source_path, tree):
        path = Path(name).expanduser()
        if not path.is_file():
            raise InputError(
                f"{_INPUTS_VARIABLE} in {source_path} lists '{name}', but there is no file at "
                f"{path.absolute()}. Restore the file, or correct the list."
            )
        yield path


def _read_declared_inputs(source_path: Path, tree: ast.Module) -> list[str]:
    """Return the value of `SALNET_INPUTS` in `tree`, or an empty list if it is not assigned.

    The module `source_path` is not executed, because its imports would slow down planning.
    """
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)], value=expression)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as expression)
            ) if name == _INPUTS_VARIABLE:
                with suppress(ValueError):  # The expression is not a literal.
                    value = ast.literal_eval(expression)
                    if isinstance(value, list | tuple) and all(type(path) is str for path in value):
                        return list(value)
                raise InputError(
                    f"Expected {_INPUTS_VARIABLE} in {source_path} to be a list of string "
                    f"literals, such as ['weights.pt'], but got {ast.unparse(expression)}."
                )
    return []


def _iter_local_imports(source_path: Path, tree: ast.Module) -> Iterator[Path]:
    """Yield the file of each local module that `source_path` imports, given its syntax `tree`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _iter_module_files(Path.cwd(), alias.name)
        elif isinstance(node, ast.ImportFrom):
            directory = source_path.parents[node.level - 1] if node.level else Path.cwd()
            for alias in node.names:  # An imported name may be a submodule.
                yield from _iter_module_files(directory, f"{node.module or ''}.{alias.name}")


def _iter_module_files(directory: Path, dotted_name: str) -> Iterator[Path]:
    """Yield the existing files of the module `dotted_name` in `directory` and of its packages."""
    names = dotted_name.split(".")
    if names[0] in _SALNET_PACKAGES:
        return
    for name in names:
        for path in directory / f"{name}.py", directory / name / "__init__.py":
            if path.is_file():
                yield path.resolve()
        directory /= name
