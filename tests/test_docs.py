"""Checks that the manual's examples run, its links resolve and its results match the CSV files."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

from salnet_train.config.workflow import load_config

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
DOCS_DIRECTORY = REPOSITORY_DIRECTORY / "docs"
PAGE_PATHS = [
    REPOSITORY_DIRECTORY / "README.md",
    REPOSITORY_DIRECTORY / "CHANGELOG.md",
    *sorted(DOCS_DIRECTORY.glob("*.md")),
]
METHODS_TABLE = "mini_methods.csv"
RESULT_TABLES = sorted({METHODS_TABLE, *(path.name for path in DOCS_DIRECTORY.glob("results/*"))})


def read_section(page_name, marker):
    """Return the only second-level section of the page `page_name` that contains `marker`."""
    sections = re.split(r"\n(?=## )", (DOCS_DIRECTORY / page_name).read_text())
    (section,) = (text for text in sections if marker in text)
    return section


def extract_code_block(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def read_first_example(page_name, language):
    return extract_code_block((DOCS_DIRECTORY / page_name).read_text(), language)


def run_shell_script(script, working_directory):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path}
    command = ["bash", "-ec", script]
    return subprocess.check_output(command, cwd=working_directory, env=environment, text=True)


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def list_anchors(page_path):
    """Return the link anchor that GitHub generates for each heading in the file `page_path`."""
    headings = re.findall(r"^#+ (.*)", page_path.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def read_result_rows(table_name):
    return read_csv_rows(DOCS_DIRECTORY / "results" / table_name)


def read_results_section(table_name):
    """Return the section of results.md that has the command for the CSV file `table_name`."""
    return read_section("results.md", f"salnet run results/{table_name}")


def format_number(value):
    """Format `value` as results.md does: with two decimals and a typographic minus sign."""
    return f"{float(value):.2f}".replace("-", "−")


def format_interval(mean, half_width):
    return f"{format_number(mean)} ± {format_number(half_width)}"


def is_repeated_measurement(table_name, row):
    """Return whether `row` of `table_name` measures a model that METHODS_TABLE also measures."""
    columns = "detector", "method", "shot"
    return table_name != METHODS_TABLE and any(
        all(row[column] == methods_row[column] for column in columns)
        for methods_row in read_result_rows(METHODS_TABLE)
    )


@pytest.fixture(scope="module")
def stage_output_directory(run_salnet, run_salprep, tmp_path_factory):
    """A directory in which the commands of the shell example of commands.md have run."""
    runner_by_program = {"salnet": run_salnet, "salprep": run_salprep}
    directory = tmp_path_factory.mktemp("manual")
    with chdir(directory):
        for line in read_first_example("commands.md", "sh").splitlines():
            if words := shlex.split(line, comments=True):
                program, *arguments = words
                runner_by_program[program](*arguments)
    return directory


@pytest.mark.xdist_group("manual")
def test_stage_example_writes_result_table(stage_output_directory):
    first_row = (stage_output_directory / "table.csv").read_text().splitlines()[1]
    assert first_row.startswith("photos,rbd,inter,5,1,")


@pytest.mark.xdist_group("manual")
def test_stage_example_labels_every_query(stage_output_directory):
    assert len(read_csv_rows(stage_output_directory / "labels.csv")) == 8


@pytest.mark.xdist_group("manual")
def test_python_example_prints_two_predictions(stage_output_directory, capsys):
    with chdir(stage_output_directory):
        exec(read_first_example("python.md", "python"), {})
    assert capsys.readouterr().out.count("Prediction(label=") == 2


@pytest.mark.parametrize("component", ["backbone", "head"])
def test_architecture_example_trains_and_evaluates(
    component, run_salnet, store_directory, tmp_path, monkeypatch
):
    section = read_section("architecture.md", f"## Adding a {component}")
    method_settings = re.search(r"'methods={\w+: ({.*})}'", section)[1]
    (tmp_path / f"my_{component}.py").write_text(extract_code_block(section, "python"))
    monkeypatch.chdir(tmp_path)
    store_path = store_directory / "rbd.h5"

    # As the workflow does, resolve the method into complete run settings for `salnet train`.
    methods = {"example": yaml.safe_load(method_settings)}
    config = load_config({"methods": methods, "method": "example", "recipe": "smoke"})
    run_settings = config.build_episodic_run(shot=1).model_dump_json()
    run_salnet("train", store_path, "run", "--settings", run_settings)
    run_salnet("evaluate", "run", store_path, "test.json", "--episodes", 3, "--queries", 1)

    assert f"my_{component}:" in Path("run/run.json").read_text()
    assert len(json.loads(Path("test.json").read_text())["accuracies"]) == 3


def test_salnet_run_outside_checkout_finds_workflow(tmp_path):
    script = "salnet run -n results/demo/images.h5 --config size=20 2>&1"
    assert "rule ingest" in run_shell_script(script, tmp_path)


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_page_links_resolve_to_existing_files_and_headings(page_path):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page_path.read_text())
    for relative_path, anchor in links:
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        if anchor:
            assert anchor in list_anchors(target_path), relative_path


@pytest.mark.parametrize("table_name", RESULT_TABLES)
def test_results_page_includes_one_accuracy_per_model(table_name):
    section = read_results_section(table_name)
    for row in read_result_rows(table_name):
        is_stated = format_interval(row["accuracy"], row["ci95"]) in section
        # For a model that was measured twice, the page includes only METHODS_TABLE's accuracy.
        should_be_stated = not is_repeated_measurement(table_name, row)
        assert is_stated == should_be_stated, row["run"]


@pytest.mark.parametrize("table_name", RESULT_TABLES)
def test_results_page_includes_every_paired_difference(table_name):
    section = read_results_section(table_name)
    compared_rows = [row for row in read_result_rows(table_name) if row["baseline"]]
    assert compared_rows
    for row in compared_rows:
        assert format_interval(row["difference"], row["difference_ci95"]) in section
        seed_cells = [format_number(value) for value in row["seed_differences"].split()]
        assert " | ".join(seed_cells) in section


@pytest.mark.parametrize("table_name", RESULT_TABLES)
def test_result_table_differences_match_its_accuracies(table_name):
    rows = read_result_rows(table_name)
    accuracy_by_run = {row["run"]: float(row["accuracy"]) for row in rows}
    for row in rows:
        if row["baseline"]:
            expected = float(row["accuracy"]) - accuracy_by_run[row["baseline"]]
            # Each of the three values is rounded to two decimals.
            assert float(row["difference"]) == pytest.approx(expected, abs=0.015)
