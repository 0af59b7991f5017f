"""The names under which tables are kept."""

import re

import pytest

from salnet_train.plan import Plan
from salnet_train.plan.table_names import list_table_copies


def get_copy_path(overrides, directory):
    dataset = Plan(overrides, directory).get_dataset("demo")
    (path,) = list_table_copies(dataset, ["results/demo_methods.csv"])
    return path


@pytest.mark.parametrize(
    ("overrides", "expected_label"),
    [
        ({}, ""),
        ({"gpu": False, "split": "test", "size": 48}, ""),
        ({"test_on": "cub"}, ".test_on=cub"),
        ({"test_way": 3, "test_shot": 2, "split": "val"}, ".split=val.test_way=3.test_shot=2"),
        ({"protocol": "trainval"}, ".protocol=trainval"),
        ({"recipe": "smoke", "seeds": [0, 1]}, ".recipe=smoke.seeds=0+1"),
        ({"datasets": {"demo": {"way": 3}}}, ".way=3"),
    ],
)
def test_list_table_copies_includes_non_default_settings_in_file_name(
    tmp_path, overrides, expected_label
):
    assert get_copy_path(overrides, tmp_path) == f"results/tables/demo_methods{expected_label}.csv"


def test_list_table_copies_with_different_nested_settings_returns_different_names(tmp_path):
    first, second = (
        get_copy_path({"recipes": {"fast": {"episodic": {"steps": steps}}}}, tmp_path)
        for steps in (7, 8)
    )
    assert re.fullmatch(r"results/tables/demo_methods\.recipes=\w{8}\.csv", first)
    assert first != second


def test_list_table_copies_with_long_settings_returns_short_distinct_names(tmp_path):
    first, second = (get_copy_path({"seeds": list(range(count))}, tmp_path) for count in (99, 100))
    assert len(first) < 200
    assert first != second
