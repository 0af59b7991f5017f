"""Formula escaping in CSV files, checked on seeded random strings."""

import csv
import re

import numpy as np
import pytest

from salprep.io.csv_reader import read_columns
from salprep.io.csv_writer import write_csv


@pytest.fixture(params=range(8))
def special_strings(request):
    """300 short strings of characters that have a meaning in formulas or in CSV syntax."""
    rng = np.random.default_rng(request.param)
    characters = list("=+-@'\"a1,;(")
    return ["".join(rng.choice(characters, rng.integers(1, 6))) for _ in range(300)]


@pytest.fixture
def csv_path(special_strings, tmp_path):
    path = tmp_path / "names.csv"
    write_csv(path, [{"name": name, "gain": -1.5} for name in special_strings])
    return path


def test_write_csv_with_formula_characters_escapes_text_but_not_numbers(csv_path):
    rows = list(csv.DictReader(csv_path.read_text().splitlines()))
    assert len(rows) == 300
    for row in rows:
        assert row["name"][0] not in "=+-@" or re.fullmatch("[-+]1+", row["name"])
        assert row["gain"] == "-1.5"


def test_read_columns_after_write_csv_returns_original_names(csv_path, special_strings):
    assert [row.values[0] for row in read_columns(csv_path, ("name",))] == special_strings
