"""The help text of `salnet run` and `salnet resume`."""

import re
import subprocess
import sys

import pytest

from salnet_train.config.workflow import load_config
from salnet_train.plan import Plan
from salnet_train.plan.targets import list_valid_targets


@pytest.mark.parametrize("subcommand", ["run", "resume"])
@pytest.mark.parametrize("option", ["--help", "-h"])
def test_help_lists_every_experiment(run_salnet, subcommand, option):
    stdout = run_salnet(subcommand, "all", option)
    assert stdout.startswith(f"Usage: salnet {subcommand} ")
    for name in load_config().experiments:
        assert f"results/DATASET_{name}.csv" in stdout


def test_help_lists_only_valid_targets(run_salnet, tmp_path):
    stdout = run_salnet("run", "--help").replace("DATASET", "demo")
    listed_targets = set(re.findall(r"results/demo\S+", stdout))
    assert len(listed_targets) > 15
    assert listed_targets <= set(list_valid_targets(Plan({}, tmp_path)))


def test_snakemake_help_option_prints_snakemake_options():
    command = [sys.executable, "-m", "salnet_train", "run", "--snakemake-help"]
    assert "--rerun-triggers" in subprocess.check_output(command, text=True)
