"""Each command that writes a file, run on a full disk and in a read-only directory."""

import resource

import pytest


@pytest.fixture(params=["ingest", "shard", "crop", "dilate", "sheet"])
def stage_arguments(request, demo_directory, store_directory):
    """The arguments of a `salprep` subcommand, up to but not including its output path."""
    image_store_path = store_directory / "images.h5"
    saliency_store_path = store_directory / "rbd.h5"
    arguments_by_command = {
        "ingest": [demo_directory],
        "shard": ["rbd", image_store_path],
        "crop": [image_store_path, store_directory / "shard0.h5", store_directory / "shard1.h5"],
        "dilate": ["--radius=0.1", saliency_store_path],
        "sheet": [saliency_store_path],
    }
    return [request.param, *arguments_by_command[request.param]]


@pytest.fixture
def output_path(stage_arguments, tmp_path):
    """A path in `tmp_path` with the suffix of the format that the subcommand writes."""
    return tmp_path / ("output.png" if stage_arguments[0] == "sheet" else "output.h5")


@pytest.mark.parametrize("max_file_bytes", [50, 12_000, 50_000])
def test_command_on_full_disk_reports_output_and_keeps_previous_file(
    stage_arguments,
    run_failing_salprep,
    create_resource_limiter,
    tmp_path,
    output_path,
    max_file_bytes,
):
    output_path.write_text("previous")
    limiter = create_resource_limiter(resource.RLIMIT_FSIZE, max_file_bytes)

    stderr = run_failing_salprep(*stage_arguments, output_path, "--overwrite", preexec_fn=limiter)

    assert f"Cannot write {tmp_path}/output." in stderr
    assert "File too large" in stderr
    assert [path for path in tmp_path.iterdir() if path.suffix != ".checkpoint"] == [output_path]
    assert output_path.read_text() == "previous"


def test_command_in_read_only_directory_reports_output(
    stage_arguments, run_failing_salprep, drop_root_privileges, tmp_path, output_path
):
    tmp_path.chmod(0o555)

    stderr = run_failing_salprep(*stage_arguments, output_path, preexec_fn=drop_root_privileges)

    assert stderr == f"error: Cannot write {output_path}: Permission denied.\n"
