"""The subcommands that start Snakemake: `run` and `resume`."""

import os
import subprocess
import sys

from typer import Context, Exit

_HELP = """\
Usage: salnet {command} [TARGET]... [OPTION]...

  {summary}

  Each directory in data/ is a dataset, and outputs go to results/. The built-in
  dataset `demo` needs no data. Outputs that are up to date are not rebuilt.

Targets:
  all                                 The default. For each dataset: all stores,
                                      the `detectors` experiment and the figures.

 Experiments, each a table with a plot (.png) beside it. For a paper, replace
 .csv with .md or .tex (a formatted table) or with .pdf (a vector figure):
  results/DATASET_methods.csv         SalNet against its baselines (Table 1).
  results/DATASET_transfer.csv        Transfer to other datasets or parts (Table 2).
  results/DATASET_shots.csv           Every method with 1 to 10 shots (Table 3).
  results/DATASET_dilation.csv        With and without dilated masks (Table 4).
  results/DATASET_ways.csv            The number of classes at evaluation.
  results/DATASET_beta.csv            The weight of the teacher's loss term.
  results/DATASET_alpha.csv           The sharpness of the similarity prior.
  results/DATASET_tau.csv             The threshold of the hard similarity prior.
  results/DATASET_detectors.csv       Every saliency detector.
  results/DATASET_sizes.csv           The image size.
  results/DATASET_framing.csv         Whole photos, and crops around the object.
  results/DATASET_background_shift.csv
                                      Queries on their own and other backgrounds.
  results/DATASET_encoders.csv        Frozen DINOv2, with and without saliency.
  results/DATASET_backbones.csv       Conv-4 and ResNet-12. It needs a GPU.
  results/DATASET_rbd_vs_mnl.csv      Any two detectors, here rbd and mnl.

 Stores, for the detector rbd, mnl or rfcn:
  results/DATASET/images.h5           The resized images.
  results/DATASET/saliency/rbd.h5     Masks, foregrounds and backgrounds.
  results/DATASET/dilated/rbd_r1.h5   Dilated masks, for the radius r1 or r2.

 Figures and statistics:
  results/DATASET/sheet.png           Sample images with each detector's masks.
  results/DATASET/backgrounds.png     Backgrounds ranked by the similarity prior.
  results/DATASET/pairs.png           The pairs that hallucination mixes.
  results/DATASET/composites.png      Objects on other backgrounds, with masks.
  results/DATASET/coverage.csv        The fraction of each image that masks cover.

Options (write them after the targets):
  -n, --dry-run           List the jobs without running them.
  --config KEY=VALUE ...  Override settings, such as recipe=smoke 'shots=[1]'.
  --configfile FILE       Override settings from a YAML file.
  --cores COUNT           Use at most this many cores. [default: all]
  --directory PATH        Write results/ in this directory.
  -R, --forcerun RULE     Rerun a stage and the jobs that depend on it.
  -k, --keep-going        Continue with independent jobs after a job fails.
  --report FILE.html      Collect finished tables and figures into one page.
  --workflow-profile slurm
                          Submit the jobs to a SLURM cluster.
  --verbose               Show Snakemake's full output.
  --snakemake-help        List all of Snakemake's options, which are accepted too.
  -h, --help              Show this message and exit.

Example:
  salnet {command} results/demo_methods.csv --config recipe=smoke"""


def _build_snakemake_command(*arguments: str) -> list[str]:
    """Return the command that runs Snakemake with `arguments` on this package's Snakefile."""
    from salnet_train.config.defaults import WORKFLOW_DIRECTORY

    snakefile = WORKFLOW_DIRECTORY / "Snakefile"
    return [sys.executable, "-m", "snakemake", "--snakefile", str(snakefile), *arguments]


def _handle_help_options(context: Context) -> None:
    """Print the help text and exit if `context.args` has -h, --help or --snakemake-help."""
    if "--help" in context.args or "-h" in context.args:
        print(_HELP.format(command=context.info_name, summary=context.command.help))
        raise Exit
    if "--snakemake-help" in context.args:
        os.execv(sys.executable, _build_snakemake_command("--help"))


def run_workflow(context: Context) -> None:
    """Build stores, models and result tables with Snakemake."""
    _handle_help_options(context)
    # Snakemake replaces this process, so that it receives signals such as SIGTERM directly.
    os.execv(sys.executable, _build_snakemake_command(*context.args))


def resume_workflow(context: Context) -> None:
    """Continue a killed `salnet run`. Pass the arguments of the killed command."""
    _handle_help_options(context)
    # A killed Snakemake leaves its lock on the working directory. The Snakefile refuses to remove
    # the lock while the workflow or one of its jobs is alive.
    unlock_result = subprocess.run(
        _build_snakemake_command("--unlock", *context.args),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if unlock_result.returncode:
        print(unlock_result.stdout, end="", file=sys.stderr)
        raise Exit(unlock_result.returncode)
    run_workflow(context)
