"""Progress output when stderr is not a terminal."""

from salprep.runtime import progress


def test_track_progress_within_first_log_interval_prints_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", float("inf"))
    assert list(progress.track_progress("short", 2, "ab")) == ["a", "b"]
    assert capsys.readouterr().err == ""


def test_track_progress_with_nested_jobs_prints_complete_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    for _ in progress.track_progress("outer", 1, "a"):
        list(progress.track_progress("inner", 2, "ab"))
    lines = [line.partition(",")[0] for line in capsys.readouterr().err.split("\n")]
    assert lines == ["outer: 0%", "inner: 0%", "inner: 50%", "inner: 100%", "outer: 100%", ""]
