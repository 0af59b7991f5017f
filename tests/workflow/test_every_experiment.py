"""Each bundled experiment with its full sweep, on the demo with the recipe `smoke`."""

import pytest

from salnet_train.config.workflow import load_config

ROW_COUNTS = {
    "methods": 6,
    "transfer": 12,
    "shots": 100,
    "dilation": 2,
    "ways": 18,
    "beta": 5,
    "alpha": 6,
    "tau": 4,
    "detectors": 3,
    "sizes": 2,
    "framing": 2,
    "background_shift": 12,
    "encoders": 2,
    "backbones": 6,
}
TABLE_PATHS = {name: f"results/demo_{name}.csv" for name in ROW_COUNTS}


@pytest.fixture
def workflow(create_runner, tmp_path):
    # At the demo's own size, ResNet-12 would need four times as many operations.
    settings = {"recipe": "smoke", "experiments": {"backbones": {"sweep": {"size": 24}}}}
    return create_runner(tmp_path, list(TABLE_PATHS.values()), settings)


def test_row_counts_cover_every_bundled_experiment():
    assert set(ROW_COUNTS) == set(load_config().experiments)


def test_dry_run_of_every_experiment_plans_one_table_each(workflow):
    assert workflow.count_planned_jobs()["experiment"] == len(ROW_COUNTS)


@pytest.mark.slow
def test_run_of_every_experiment_writes_tables_and_plots(workflow):
    workflow.run()
    for name, table_path in TABLE_PATHS.items():
        rows = workflow.read_table(table_path)
        assert len(rows) == ROW_COUNTS[name], name
        assert len({(row["run"], row["way"], row.get("query_backgrounds")) for row in rows}) == len(
            rows
        ), name
        assert all(0 <= float(row["accuracy"]) <= 100 for row in rows)
        plot_path = (workflow.directory / table_path).with_suffix(".png")
        assert plot_path.read_bytes().startswith(b"\x89PNG")
