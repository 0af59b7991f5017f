"""The subcommands that create a run: `pretrain`, `train` and `import-authors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from salnet_train.cli.parameters import DilatedStoresOption, StoreArgument
from salnet_train.cli.run_outputs import protect_run
from salnet_train.config.protocol import PROTOCOLS, ProtocolName
from salnet_train.runs.files import list_run_files
from salprep.cli import KeepCheckpoint, Overwrite
from salprep.errors import InputError

if TYPE_CHECKING:
    from salnet_train.config.run import RunConfig

OutputDirectoryArgument = Annotated[
    Path, Argument(file_okay=False, help="The directory in which to create the run.")
]
ConfigFileOption = Annotated[
    Path | None,
    Option(
        "--configfile",
        help="A YAML settings file, as for `salnet run`. It can define methods and recipes, and it "
        "changes the defaults of the other options.",
    ),
]
# An omitted option is None, so that it does not override the settings file.
MethodOption = Annotated[
    str | None, Option(help="A name under `methods` in the settings. [default: inter]")
]
RecipeOption = Annotated[
    str | None, Option(help="The training recipe, such as fast, paper or smoke. [default: fast]")
]
TrainingProtocolOption = Annotated[
    ProtocolName | None,
    Option(metavar="NAME", help=f"The protocol: {', '.join(PROTOCOLS)}. [default: inductive]"),
]
PartOption = Annotated[str, Option(help="The part of Open MIC to train on: p1, p2, p3 or p4.")]
SeedOption = Annotated[int | None, Option(help="The random seed of the training run. [default: 0]")]
OverridesOption = Annotated[
    str,
    Option(
        "--settings",
        help="YAML overrides of the settings in run.json, such as '{seed: 1}'.",
    ),
]

# In a run's settings, `method` and `recipe` are only names. This maps each of the two to the keys
# that hold its definition.
_DEFINITION_KEYS = {"method": {"hallucination"}, "recipe": {"pretraining", "episodic"}}


def _hash_plugin_sources(run_config: "RunConfig") -> str:
    """Return the hash of the source files of `run_config`'s plugins, or "" if it has none."""
    from salnet_train.config.run import EpisodicRunConfig, PretrainingRunConfig

    if isinstance(run_config, EpisodicRunConfig):
        return run_config.hallucination.hash_plugin_sources()
    assert isinstance(run_config, PretrainingRunConfig)
    return run_config.architecture.hash_plugin_sources()


def _apply_overrides[Config: "RunConfig"](run_config: Config, overrides_yaml: str) -> Config:
    """Return `run_config` with the overrides of `--settings` applied and validated.

    The overrides may name other plugins, so the setting `source` is recomputed from the plugins'
    files. An explicit `source`, which the workflow passes, is kept.

    Raises:
        InputError: An override is invalid, or sets `method` or `recipe` without its definition.
    """
    from salprep.runtime.settings import (
        merge_settings,
        normalize_settings,
        parse_settings,
        validate_settings,
    )

    schema = type(run_config)
    overrides = normalize_settings(schema, parse_settings(overrides_yaml))
    for name_key, definition_keys in _DEFINITION_KEYS.items():
        if name_key in overrides and definition_keys.isdisjoint(overrides):
            raise InputError(
                f"--settings must not contain '{name_key}', which would only rename the run. "
                f"Use the option --{name_key} instead."
            )
    run_config = validate_settings(schema, merge_settings(run_config.model_dump(), overrides))
    if "source" in overrides:
        return run_config
    return run_config.model_copy(update={"source": _hash_plugin_sources(run_config)})


def run_pretraining(
    store: StoreArgument,
    output_directory: OutputDirectoryArgument,
    method: MethodOption = None,
    recipe: RecipeOption = None,
    protocol: TrainingProtocolOption = None,
    part: PartOption = "",
    seed: SeedOption = None,
    dilated_stores: DilatedStoresOption = None,
    config_path: ConfigFileOption = None,
    overrides_yaml: OverridesOption = "",
    keep_checkpoint: KeepCheckpoint = False,
    overwrite: Overwrite = False,
) -> None:
    """Pre-train the feature encoder on the training classes.

    The encoder is trained as a classifier. Pass the run to `salnet train` as --start or --teacher.
    """
    from salnet_train.config.commands import load_command_config

    config = load_command_config(
        config_path, store, method=method, recipe=recipe, protocol=protocol, pretraining_seed=seed
    )
    seed = config.seeds[0] if config.pretraining_seed is None else config.pretraining_seed
    run_config = config.build_pretraining_run(config.selected_method, seed, part)
    run_config = _apply_overrides(run_config, overrides_yaml)
    input_paths = [store, *(dilated_stores or ())]
    with protect_run(
        "salnet pretrain", output_directory, input_paths, run_config.model_dump(), overwrite
    ):
        # Importing torch takes seconds, so the arguments are validated first.
        from salnet_train.training.pretraining import pretrain_femn
        from salprep.runtime.device import configure_process

        configure_process()
        pretrain_femn(store, output_directory, run_config, dilated_stores or (), keep_checkpoint)


def run_episodic_training(
    store: StoreArgument,
    output_directory: OutputDirectoryArgument,
    method: MethodOption = None,
    way: Annotated[
        int | None, Option(help="The number of classes in an episode. [default: 5]")
    ] = None,
    shot: Annotated[
        int | None, Option(min=1, help="The number of support images per class. [default: 1]")
    ] = None,
    recipe: RecipeOption = None,
    protocol: TrainingProtocolOption = None,
    part: PartOption = "",
    seed: SeedOption = None,
    start_directory: Annotated[
        Path | None, Option("--start", help="A run whose weights initialise the model.")
    ] = None,
    teacher_directory: Annotated[
        Path | None,
        Option("--teacher", help="The teacher run, which a method with beta > 0 requires."),
    ] = None,
    dilated_stores: DilatedStoresOption = None,
    config_path: ConfigFileOption = None,
    overrides_yaml: OverridesOption = "",
    keep_checkpoint: KeepCheckpoint = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on few-shot episodes.

    The run keeps the weights with the best accuracy on the validation classes.
    """
    from salnet_train.config.commands import load_command_config

    config = load_command_config(
        config_path,
        store,
        method=method,
        way=way,
        shots=shot,
        recipe=recipe,
        protocol=protocol,
        seeds=seed,
    )
    run_config = config.build_episodic_run(config.shots[0], config.seeds[0], part)
    run_config = _apply_overrides(run_config, overrides_yaml)
    input_paths = [store, *(dilated_stores or ())]
    for parent_directory in filter(None, [start_directory, teacher_directory]):
        input_paths += list_run_files(parent_directory)
    with protect_run(
        "salnet train", output_directory, input_paths, run_config.model_dump(), overwrite
    ):
        # Importing torch takes seconds, so the arguments are validated first.
        from salnet_train.training.episodic import train_on_episodes
        from salprep.runtime.device import configure_process

        configure_process()
        train_on_episodes(
            store,
            output_directory,
            run_config,
            dilated_stores or (),
            start_directory,
            teacher_directory,
            keep_checkpoint,
        )


def import_authors_weights(
    release_directory: Annotated[
        Path, Argument(help="A directory with the four .pkl files of one released model.")
    ],
    store: Annotated[Path, Argument(help="A saliency store of miniImageNet.")],
    output_directory: OutputDirectoryArgument,
    method: Annotated[str, Option(help="The method that the weights belong to.")] = "inter",
    overwrite: Overwrite = False,
) -> None:
    """Convert the SalNet authors' released weights into a run."""
    input_paths = [release_directory, store]
    with protect_run("salnet import-authors", output_directory, input_paths, method, overwrite):
        from salnet_train.runs.authors import import_release
        from salprep.runtime.device import configure_process

        configure_process()
        import_release(release_directory, store, output_directory, method)
