"""The options and the help of the `salprep` command."""

import subprocess
import sys

import pytest
from typer.main import get_command

from salprep import __version__
from salprep.cli import app


def iter_commands(command):
    """Yield `command`, and then all its subcommands recursively."""
    yield command
    for subcommand in getattr(command, "commands", {}).values():
        yield from iter_commands(subcommand)


@pytest.mark.parametrize("runner_fixture", ["run_salprep", "run_salnet"])
def test_version_option_prints_package_version(request, runner_fixture):
    run_command = request.getfixturevalue(runner_fixture)
    assert run_command("--version") == f"SalNet {__version__}\n"


@pytest.mark.parametrize(
    "command", list(iter_commands(get_command(app))), ids=lambda command: command.name or "salprep"
)
def test_command_has_help_for_itself_and_every_parameter(command):
    assert command.help
    assert [parameter.name for parameter in command.params if not parameter.help] == []


def test_importing_cli_imports_no_slow_library():
    script = "import sys, salprep.cli; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numba", "numpy", "pydantic", "torch"}.isdisjoint(module_names)
