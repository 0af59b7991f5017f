"""The `salprep` command.

Each command function imports its implementation only when it runs, so that `--help` is instant.
"""

import typer

from salprep.cli import data_commands, detector_commands, report_commands, training_commands
from salprep.cli.application import create_app
from salprep.cli.parameters import DetectorSettings, KeepCheckpoint, Overwrite, SkipBadImages
from salprep.errors import run_command
from salprep.runtime.garbage_collection import configure_garbage_collector

__all__ = [
    "DetectorSettings",
    "KeepCheckpoint",
    "Overwrite",
    "SkipBadImages",
    "app",
    "create_app",
    "main",
]

app = create_app("Compute saliency maps, and build the HDF5 stores on which `salnet` trains.")
app.command("detect")(detector_commands.detect_images)
app.command("cutout")(detector_commands.write_cutouts)
app.command("score")(report_commands.score_maps)
app.command("demo")(data_commands.generate_demo)
app.command("ingest")(data_commands.ingest_images)
app.command("shard")(detector_commands.detect_store_shard)
app.command("crop")(data_commands.crop_images)
app.command("dilate")(data_commands.dilate_masks)
app.command("composite")(data_commands.composite_images)
app.command("sheet")(report_commands.plot_contact_sheet)
app.command("coverage")(report_commands.write_coverage_table)
app.command("export")(detector_commands.export_network)

train_app = typer.Typer(help="Train a detector and write its weights.", no_args_is_help=True)
train_app.command("mnl")(training_commands.run_mnl_training)
train_app.command("rfcn")(training_commands.run_rfcn_training)
app.add_typer(train_app, name="train")


def main() -> None:
    """Run `salprep` with the arguments of this process."""
    configure_garbage_collector()
    run_command(app)
