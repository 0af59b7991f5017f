"""The expansion of an experiment's sweep into the evaluations of its table."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from salnet_train.config.method import DEFAULT_BACKBONE, Method
from salnet_train.config.protocol import Subset, get_evaluation_subset
from salnet_train.config.workflow import Experiment, Sweep, WorkflowConfig
from salnet_train.plan.datasets import DEMO_NAME, Dataset
from salnet_train.plan.evaluations import Evaluation
from salnet_train.plan.runs import plan_run, select_method
from salnet_train.plan.stores import Stores
from salprep.errors import InputError
from salprep.runtime.settings import validate_settings

# These keys of a sweep are settings of the method. All others are top-level settings.
_METHOD_KEYS = ("backbone", "alpha", "beta", "tau")
_OPEN_MIC_PAPER_TABLE = 2  # The paper's other tables are measured on miniImageNet.


def create_detector_comparison(*detectors: str) -> Experiment:
    """Return an experiment that compares `detectors`."""
    return Experiment(sweep=Sweep(detector=detectors), axis="detector")


def _expand_sweep(
    sweep: Sweep, dataset: Dataset, other_dataset_names: list[str]
) -> dict[str, list[Any]]:
    """Return the values of each setting that `sweep` varies, by setting name.

    Three special values are expanded:

    - `method: own` becomes every method that has a `function`.
    - `detector: all` becomes every detector of `dataset`.
    - `test_on: all` becomes `dataset`, plus `other_dataset_names` unless `dataset` has parts.
    """
    config = dataset.config
    expansions = {
        ("method", "own"): [name for name, method in config.methods.items() if method.function],
        ("detector", "all"): list(config.detectors),
        ("test_on", "all"): [dataset.name, *([] if dataset.has_parts else other_dataset_names)],
    }
    values_by_key: dict[str, list[Any]] = {}
    for key, values in sweep:
        values_by_key[key] = []
        for value in values:
            values_by_key[key] += expansions.get((key, value), [value])
    if sweep.method and not values_by_key["method"]:
        raise InputError(
            "The sweep's `method: own` selects the methods that have a `function`, but no method "
            "has a `function`. Define one under `methods`."
        )
    # These settings default to null, so a value is the user's choice and replaces the sweep's.
    for key in ("test_on", "test_way", "test_shot"):
        if getattr(config, key):
            values_by_key[key] = []
    if not values_by_key["shot"]:
        values_by_key["shot"] = sorted(config.shots)
    return {key: values for key, values in values_by_key.items() if values}


def _apply_sweep_values(config: WorkflowConfig, values: dict[str, Any]) -> WorkflowConfig:
    """Return a copy of `config` with one combination of a sweep's `values` applied."""
    method_values = {key: value for key, value in values.items() if key in _METHOD_KEYS}
    top_level_values = {key: value for key, value in values.items() if key not in _METHOD_KEYS}
    if method_values.get("backbone") == DEFAULT_BACKBONE:
        # "" also selects the default backbone, and gives the same run names as other experiments.
        method_values["backbone"] = ""
    config = config.model_copy(update=top_level_values)
    method_settings = config.selected_method.model_dump() | method_values
    method = validate_settings(Method, method_settings, config.method)
    return select_method(config, config.method, method)


def plan_evaluations(
    sweep: Sweep, dataset: Dataset, datasets: Mapping[str, Dataset]
) -> Iterator[Evaluation]:
    """Yield an evaluation for each combination of a sweep's values and each training seed.

    Args:
        sweep: The settings to vary.
        dataset: The dataset to train on.
        datasets: All datasets by name, among which `test_on` selects.

    Raises:
        InputError: A combination is invalid, or `test_on` names no dataset.
    """
    # `test_on: all` never pairs the demo with a real dataset.
    other_dataset_names = [name for name in datasets if DEMO_NAME not in (name, dataset.name)]
    values_by_key = _expand_sweep(sweep, dataset, other_dataset_names)
    for combination in product(*values_by_key.values()):
        values = dict(zip(values_by_key, combination, strict=True))
        shot = values.pop("shot")
        config = _apply_sweep_values(dataset.config, values)

        evaluation_dataset = datasets.get(config.test_on or dataset.name)
        if evaluation_dataset is None:
            raise InputError(
                f"test_on is {config.test_on}, but no dataset has that name. Choose from "
                f"{', '.join(datasets)}."
            )
        subset = Subset(config.split)
        if evaluation_dataset.has_parts:
            subset = get_evaluation_subset(config.split, config.part)

        # Unless the sweep varies the framing, each dataset has its own, because only full-size
        # photos benefit from cropping.
        framing = values.get("framing", evaluation_dataset.config.framing)

        for seed in config.selected_method.select_seeds(config.seeds):
            run = plan_run(dataset, config, shot, seed)
            yield Evaluation(
                run=run,
                stores=Stores(evaluation_dataset, run.stores.detector, config.size, framing),
                subset=subset,
                way=config.test_way or config.way,
                shot=config.test_shot or shot,
                config=config,
            )


def build_table_options(dataset: Dataset, experiment: Experiment) -> list[str]:
    """Return the options of `salnet table` for `experiment` on `dataset`.

    The paper's accuracies are requested only if the paper measured them on `dataset`.
    """
    baseline = experiment.baseline if experiment.baseline in experiment.sweep.method else ""
    options = [f"--axis={experiment.axis}", f"--baseline={baseline}"]
    if experiment.paper_table == _OPEN_MIC_PAPER_TABLE:
        is_paper_dataset = dataset.has_parts
    else:
        is_paper_dataset = dataset.name == "mini"
    if experiment.paper_table and is_paper_dataset:
        options.append(f"--paper={experiment.paper_table}")
    return options
