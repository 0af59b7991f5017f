"""How `Plan` finds and validates datasets."""

import re
import subprocess
import sys

import pytest

from salnet_train.plan import Plan
from salprep.errors import InputError


@pytest.mark.parametrize("name", ["{run}", "<b>"])
def test_dataset_name_with_snakemake_syntax_raises_input_error(tmp_path, name):
    (tmp_path / "data" / name).mkdir(parents=True)
    with pytest.raises(InputError, match=f"Rename .*{re.escape(name)}"):
        Plan({}, tmp_path).get_dataset(name)


def test_check_names_for_cluster_rejects_only_name_with_shell_syntax(tmp_path):
    (tmp_path / "data/my_set-2.0").mkdir(parents=True)
    Plan({}, tmp_path).check_names_for_cluster()
    (tmp_path / "data/$(date)").mkdir()
    with pytest.raises(InputError, match=r"Rename .*\$\(date\)"):
        Plan({}, tmp_path).check_names_for_cluster()


@pytest.mark.parametrize("path", ["train.csv", "mini-imagenet-cache-val.pkl", "data/a.parquet"])
def test_plan_with_single_dataset_as_data_dir_raises_input_error(tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).touch()
    with pytest.raises(InputError, match="is a single dataset"):
        Plan({"data_dir": str(tmp_path)}, tmp_path)


def test_plan_with_missing_data_dir_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="missing, which is not a directory"):
        Plan({"data_dir": "missing"}, tmp_path)


def test_plan_with_settings_for_unknown_dataset_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="has settings for minni"):
        Plan({"datasets": {"minni": {"size": 32}}}, tmp_path)


def test_modules_used_by_help_and_snakefile_do_not_import_torch():
    source = (
        "import sys, snakemake.api, "
        "salnet_train.cli.progress, salnet_train.cli.target_errors, "
        "salnet_train.cli.scheduling; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0
