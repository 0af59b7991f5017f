"""The inputs and outputs of `salnet table`."""

from pathlib import Path

import pytest

from salprep.errors import InputError


@pytest.fixture(autouse=True)
def write_input_files(run_salnet, write_evaluation, tmp_path, monkeypatch):
    """Write run.json and table.csv in a new working directory."""
    monkeypatch.chdir(tmp_path)
    run_salnet("table", write_evaluation("run"), "--out=table.csv")


@pytest.mark.parametrize(
    ("option", "suffix"), [("--out", "md"), ("--out", "tex"), ("--plot", "pdf")]
)
def test_table_command_writes_same_file_from_csv_and_from_evaluations(run_salnet, option, suffix):
    run_salnet("table", "run.json", option, f"json/table.{suffix}")
    run_salnet("table", "table.csv", option, f"csv/table.{suffix}")
    assert Path(f"csv/table.{suffix}").read_bytes() == Path(f"json/table.{suffix}").read_bytes()


def test_table_command_refuses_to_replace_edited_latex_file(run_salnet):
    run_salnet("table", "table.csv", "--out=table.tex")
    Path("table.tex").write_text("edited")
    with pytest.raises(InputError, match="--overwrite"):
        run_salnet("table", "table.csv", "--out=table.tex")
    assert Path("table.tex").read_text() == "edited"


@pytest.mark.parametrize(
    ("arguments", "message_pattern"),
    [
        ("table.csv", "Pass --out, --plot or both"),
        ("table.csv run.json --out=new.md", "must be the only input"),
        ("table.csv --out=new.md --baseline=inter", "pass the JSON files"),
        ("table.csv --out=new.md --paper=1", "pass the JSON files"),
        ("table.csv --out=new.csv", "pass the JSON files"),
    ],
)
def test_table_command_with_inapplicable_arguments_raises_input_error(
    run_salnet, arguments, message_pattern
):
    with pytest.raises(InputError, match=message_pattern):
        run_salnet("table", *arguments.split())
    assert not list(Path().glob("new.*"))
