"""The Snakemake runner and the completed workflow that the workflow tests share."""

import csv
import gc
import json
import multiprocessing
import os
import re
import shutil
import socket
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pytest
import snakemake.cli

from salnet_train.config.workflow import load_config
from salprep.runtime.settings import merge_settings

SNAKEFILE = Path(__file__).parents[2] / "Snakefile"
FORK_SERVER_DIRECTORY = Path(__file__).with_name("fork_server")
JOB_PATTERN = re.compile(r"^(?:local)?rule (\w+):\n(?:    input: .*\n)?    output: ([^,\n]+)", re.M)

# The smallest settings under which every stage has work to do.
SMALL_SETTINGS = {
    "size": 20,
    "way": 2,
    "shots": [1, 2],
    "detector": "rbd",
    "method": "custom",
    "methods": {"custom": {"mixing": "inter", "alpha": 1, "beta": 0.2, "dilated": True}},
    "experiments": {"custom": {"sweep": {}, "axis": "shot"}},
    "recipes": {
        "fast": {
            "pretraining": {"steps": 20, "batch_size": 16},
            "episodic": {"steps": 10, "queries": 1},
            "continued_steps": 5,
            "validation": {"every": 5, "episodes": 4, "queries": 1},
            "test": {"episodes": 10, "queries": 2},
        }
    },
}


def build_environment(fork_server_path):
    """Return an environment that sends stage commands to the socket `fork_server_path`, if set."""
    search_paths = filter(None, [str(FORK_SERVER_DIRECTORY), os.environ.get("PYTHONPATH")])
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(search_paths),
        "TEST_FORK_SERVER": fork_server_path,
    }


@dataclass
class WorkflowRunner:
    """Runs the workflow in `directory` with `targets` and `settings`.

    In each method, `options` go to Snakemake, and `overrides` replace `settings` key by key.
    """

    directory: Path
    targets: list = field(default_factory=lambda: ["all"])
    settings: dict = field(default_factory=dict)
    fork_server_path: str = ""  # If empty, each stage command starts a new interpreter.
    run_output: str = ""  # The terminal output of the last call of `run`.

    def copy_to(self, directory):
        """Copy the working directory to `directory`, and return a runner for the copy."""
        shutil.copytree(self.directory, directory, symlinks=True)
        return replace(self, directory=directory)

    def start(self, *options, subcommand="run", overrides=None, **popen_options):
        """Start `salnet run` or `salnet resume` in a new process, and return the process."""
        command = [sys.executable, "-m", "salnet_train", subcommand]
        command += self._build_arguments(options, overrides)
        popen_options |= {"cwd": self.directory, "env": build_environment(self.fork_server_path)}
        return subprocess.Popen(command, stderr=subprocess.STDOUT, text=True, **popen_options)

    def run(self, *options, expect_success=True, **start_options):
        """Run the workflow to its end, and return its stdout and stderr."""
        with self.start(*options, stdout=subprocess.PIPE, **start_options) as process:
            self.run_output, _ = process.communicate()
        assert (process.returncode == 0) == expect_success, self.run_output
        return self.run_output

    def run_forked(self, *options, overrides=None, expect_success=True):
        """Run plain `snakemake`, and return its output, which excludes the output of jobs.

        A fork of this process has already imported Snakemake, which saves most of the time.
        """
        arguments = ["--snakefile", str(SNAKEFILE), *self._build_arguments(options, overrides)]
        with TemporaryFile("w+") as output_file:

            def run_snakemake():
                gc.disable()  # A collection would copy every memory page of the parent's objects.
                os.chdir(self.directory)
                os.environ.update(build_environment(self.fork_server_path))
                sys.stdout = sys.stderr = output_file
                snakemake.cli.main(arguments)

            process = multiprocessing.get_context("fork").Process(target=run_snakemake)
            process.start()
            process.join()
            output_file.seek(0)
            output = output_file.read()
        assert (process.exitcode == 0) == expect_success, output
        return output

    def list_planned_jobs(self, *options, overrides=None):
        """Return the rule name of each job of a dry run, by the job's first output."""
        output = self.run_forked("--dry-run", *options, overrides=overrides)
        return {path: rule_name for rule_name, path in JOB_PATTERN.findall(output)}

    def count_planned_jobs(self, *options, overrides=None):
        """Return the number of jobs of each rule in a dry run."""
        return Counter(self.list_planned_jobs(*options, overrides=overrides).values())

    def read_inodes(self):
        """Return the inode of each result, by relative path. A rewrite changes the inode."""
        return {
            str(path.relative_to(self.directory)): path.stat().st_ino
            for path in self.directory.glob("results/**/[!.]*.*")
            if path.suffix in (".h5", ".safetensors", ".json", ".csv", ".png")
        }

    def list_rewritten_results(self, previous_inodes):
        """Return the sorted paths of the results whose inode differs from `previous_inodes`."""
        return sorted(path for path, _ in self.read_inodes().items() - previous_inodes.items())

    def read_outputs(self):
        """Return the content of every output, without the recorded durations, by relative path."""
        contents_by_path = {}
        for path in self.directory.glob("results/**/*"):
            if path.name == "run.json":
                content = json.loads(path.read_text()) | {"seconds": None}
            elif path.suffix == ".json":
                content = json.loads(path.read_text())["accuracies"]
            elif path.suffix in (".h5", ".safetensors", ".png"):
                content = path.read_bytes()
            elif path.name in ("curve.csv", "coverage.csv"):
                content = path.read_text()
            else:
                continue
            contents_by_path[str(path.relative_to(self.directory))] = content
        return contents_by_path

    def delete_results(self, pattern):
        """Delete the files under results/ whose names match `pattern`."""
        for path in list((self.directory / "results").rglob(pattern)):
            path.unlink()

    def read_table(self, path):
        """Return the rows of the CSV file at the relative `path`."""
        return list(csv.DictReader((self.directory / path).read_text().splitlines()))

    def _build_arguments(self, options, overrides):
        settings = merge_settings(self.settings, overrides or {})
        (self.directory / "settings.json").write_text(json.dumps(settings))
        # Other test workers need the remaining cores.
        return [*self.targets, *options, "--max-threads=1", "--configfile", "settings.json"]


@pytest.fixture(scope="session")
def fork_server_path():
    """The socket of a running fork_server/server.py. Clients wait until the server has started."""
    command = [sys.executable, FORK_SERVER_DIRECTORY / "server.py"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # As in a job with --max-threads=1.
    # The path of a socket is limited to about 100 bytes, which pytest's directories can exceed.
    with TemporaryDirectory() as directory:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(socket_path := f"{directory}/socket")
            listener.listen()
            server = subprocess.Popen(command, stdin=listener, env=environment)
        with server:
            yield socket_path
            server.kill()


@pytest.fixture(scope="session")
def create_runner(fork_server_path):
    """A function that returns a `WorkflowRunner`. The fixture preloads a forked run's modules."""
    snakemake.cli.get_argument_parser()  # This imports the plugins.
    load_config()  # This parses and caches config/config.yaml.
    for module_name in (
        "smart_open",
        "snakemake.executors.dryrun",
        "snakemake.workflow",
        "salnet_train.cli.progress",
        "salnet_train.cli.target_errors",
        "salnet_train.cli.scheduling",
        "salnet_train.runs.records",
    ):
        import_module(module_name)
    return partial(WorkflowRunner, fork_server_path=fork_server_path)


@pytest.fixture(scope="session")
def create_small_workflow(create_runner, demo_directory, tmp_path_factory):
    """A function that returns a runner with `SMALL_SETTINGS` and the datasets mini and other."""

    def create_workflow():
        directory = tmp_path_factory.mktemp("workflow")
        for name in ("mini", "other"):
            shutil.copytree(demo_directory, directory / "data" / name)
        targets = ["results/mini_custom.csv", "results/mini/sheet.png"]
        return create_runner(directory, targets, SMALL_SETTINGS)

    return create_workflow


@pytest.fixture(scope="session")
def completed_workflow(create_small_workflow):
    """A small workflow that has run. Tests that use it join the xdist group "small_workflow"."""
    workflow = create_small_workflow()
    # This run does not use the fork server, and so tests the stage commands as users start them.
    workflow.run_output = replace(workflow, fork_server_path="").run()
    return workflow


@pytest.fixture
def workflow_copy(completed_workflow, tmp_path):
    """A copy of `completed_workflow` that a test may modify."""
    return completed_workflow.copy_to(tmp_path / "copy")
