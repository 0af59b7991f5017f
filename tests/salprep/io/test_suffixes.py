"""The check that an output's suffix matches its format."""

from pathlib import Path

import pytest

from salprep.errors import InputError


@pytest.mark.parametrize(
    "command",
    [
        "salnet table evaluation.json --out t.xlsx",
        "salnet evaluate mini rbd.h5 t.csv",
        "salprep coverage rbd.h5 --out t.md",
        "salprep ingest photos t.npz",
        "salprep dilate rbd.h5 t.png --radius 0.1",
        "salprep train mnl photos t.pt",
    ],
)
def test_command_with_suffix_of_other_format_raises_and_writes_nothing(
    run_salnet, run_salprep, demo_directory, store_directory, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    Path("photos").symlink_to(demo_directory)
    Path("rbd.h5").symlink_to(store_directory / "rbd.h5")
    program, *arguments = command.split()

    with pytest.raises(InputError, match=r"Expected the output file to end in .*, but got t\."):
        {"salnet": run_salnet, "salprep": run_salprep}[program](*arguments)

    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", "rbd.h5"]


@pytest.mark.parametrize("file_name", ["table.CSV", "table"])
def test_coverage_with_upper_case_suffix_or_no_suffix_writes_csv(
    run_salprep, store_directory, tmp_path, file_name
):
    run_salprep("coverage", store_directory / "rbd.h5", "--out", tmp_path / file_name)
    assert "coverage" in (tmp_path / file_name).read_text().splitlines()[0].split(",")
