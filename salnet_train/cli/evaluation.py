"""The subcommands that examine a trained run: `evaluate`, `backgrounds` and `pairs`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from salnet_train.cli.parameters import DilatedStoresOption, ProtocolOption, StoreArgument
from salnet_train.config.protocol import PROTOCOLS
from salnet_train.runs.files import RECORD_FILE, list_run_files
from salprep.cli import Overwrite
from salprep.io.overwrite import protect_outputs

RunArgument = Annotated[Path, Argument(help="A run directory, or `mini` for the bundled model.")]
PngOutputArgument = Annotated[Path, Argument(dir_okay=False, help="The PNG file to write.")]


def run_evaluation(
    run_directory: Annotated[
        Path,
        Argument(
            help="A run directory, `mini` for the bundled model, or a method that needs no "
            "training, such as `dinov2`."
        ),
    ],
    store: StoreArgument,
    output_path: Annotated[
        Path,
        Argument(dir_okay=False, help="The JSON file to write, with each episode's accuracy."),
    ],
    episode_count: Annotated[
        int, Option("--episodes", min=2, help="The number of episodes.")
    ] = 600,
    query_count: Annotated[
        int, Option("--queries", min=1, help="The number of query images per class.")
    ] = 15,
    seed: Annotated[int, Option(min=0, help="The random seed of the episodes.")] = 0,
    way: Annotated[
        int | None, Option(min=2, help="The number of classes in an episode. [default: the run's]")
    ] = None,
    shot: Annotated[
        int | None,
        Option(min=1, help="The number of support images per class. [default: the run's]"),
    ] = None,
    split: Annotated[
        Literal["val", "test"], Option(help="The split from which to sample episodes.")
    ] = "test",
    part: Annotated[
        str | None,
        Option(help="The part of Open MIC to evaluate on. [default: the part after the run's]"),
    ] = None,
    protocol: ProtocolOption = "inductive",
    dilated_stores: DilatedStoresOption = None,
    training_store: Annotated[
        Path | None,
        Option(
            help="A store of the dataset that the run was trained on. If run.json has no image "
            "signatures, as for `mini`, this store identifies the training images to exclude."
        ),
    ] = None,
    query_store: Annotated[
        Path | None,
        Option(
            help="A store of composites of the images of STORE, which replace the query images. "
            "`salprep composite` creates the composites."
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a run's accuracy on seeded random episodes."""
    from salnet_train.config.commands import build_untrained_run
    from salnet_train.config.recipe import EvaluationConfig
    from salnet_train.evaluation.evaluate import evaluate_run
    from salnet_train.reports.rows import format_result_row
    from salprep.runtime.device import configure_process

    is_run_directory = (run_directory / RECORD_FILE).exists()
    untrained_config = None if is_run_directory else build_untrained_run(str(run_directory))
    input_paths = [*list_run_files(run_directory), store, *(dilated_stores or ())]
    input_paths += filter(None, [training_store, query_store])
    with protect_outputs("salnet evaluate", [output_path], input_paths, overwrite):
        configure_process()
        row = evaluate_run(
            untrained_config or run_directory,
            store,
            output_path,
            EvaluationConfig(episodes=episode_count, queries=query_count),
            seed,
            dilated_stores or (),
            way,
            shot,
            split,
            part,
            PROTOCOLS[protocol],
            training_store,
            query_store,
        )
        print(format_result_row(row))


def plot_backgrounds(
    run_directory: RunArgument,
    store: StoreArgument,
    output_path: PngOutputArgument,
    overwrite: Overwrite = False,
) -> None:
    """Plot backgrounds ranked by a run's similarity prior."""
    from salnet_train.reports.background_ranking import plot_ranked_backgrounds
    from salprep.runtime.device import configure_process

    input_paths = [*list_run_files(run_directory), store]
    with protect_outputs("salnet backgrounds", [output_path], input_paths, overwrite):
        configure_process()
        plot_ranked_backgrounds(run_directory, store, output_path)


def plot_pairs(
    run_directory: RunArgument,
    store: StoreArgument,
    output_path: PngOutputArgument,
    dilated_stores: DilatedStoresOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Plot the pairs that a run's hallucination mixes, with their weights."""
    from salnet_train.reports.pair_grid import plot_hallucinated_pairs
    from salprep.runtime.device import configure_process

    input_paths = [*list_run_files(run_directory), store, *(dilated_stores or ())]
    with protect_outputs("salnet pairs", [output_path], input_paths, overwrite):
        configure_process()
        plot_hallucinated_pairs(run_directory, store, output_path, dilated_stores or ())
