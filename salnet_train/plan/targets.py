"""The targets that a user can request, and suggestions for a mistyped one."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import permutations

from salnet_train.plan import paths
from salnet_train.plan.datasets import DEMO_NAME, Dataset
from salnet_train.plan.planner import Plan
from salnet_train.plan.stores import list_mask_stores

_DEFAULT_TARGET = "all"
_MAX_SUGGESTIONS = 3


def list_default_targets(plan: Plan) -> list[str]:
    """Return the files that `all` builds for the user's datasets, or for the demo without any."""
    targets = []
    for name in plan.user_dataset_names or [DEMO_NAME]:
        templates = [paths.EXPERIMENT_TABLE, paths.MASK_SHEET, paths.MASK_COVERAGE]
        # Only a method with a similarity prior has background weights to plot.
        if plan.get_dataset(name).config.selected_method.alpha:
            templates.append(paths.BACKGROUND_SHEET)
        targets += [template.format(dataset=name, experiment="detectors") for template in templates]
    return targets


def _list_dataset_targets(dataset: Dataset) -> list[str]:
    """Return the stores, tables and figures that the workflow can build for `dataset`."""
    name = dataset.name
    targets = list_mask_stores(dataset)
    for template in (
        paths.IMAGE_STORE,
        paths.MASK_SHEET,
        paths.MASK_COVERAGE,
        paths.BACKGROUND_SHEET,
        paths.COMPOSITE_SHEET,
        paths.PAIR_SHEET,
    ):
        targets.append(template.format(dataset=name, variant_directory=""))
    table_paths = [
        paths.EXPERIMENT_TABLE.format(dataset=name, experiment=experiment)
        for experiment in dataset.config.experiments
    ]
    table_paths += [
        paths.COMPARISON_TABLE.format(dataset=name, detector=first, other_detector=second)
        for first, second in permutations(dataset.config.detectors, 2)
    ]
    for table_path in table_paths:
        stem = table_path.removesuffix(".csv")
        targets += [f"{stem}.{suffix}" for suffix in ("csv", "png", *paths.PAPER_SUFFIXES)]
    return targets


def list_valid_targets(plan: Plan) -> list[str]:
    """Return `all` and the stores, tables and figures of every dataset of `plan`."""
    targets = [_DEFAULT_TARGET]
    for dataset in plan.datasets.values():
        targets += _list_dataset_targets(dataset)
    return targets


def _find_similar_targets(target: str, valid_targets: list[str]) -> list[str]:
    """Return the `valid_targets` that are spelt most like `target`, best first."""
    # Almost all targets share this prefix, which would make any two of them look similar.
    prefix = paths.RESULTS_DIRECTORY + "/"
    targets_by_key = {valid.removeprefix(prefix).lower(): valid for valid in valid_targets}
    keys = get_close_matches(target.removeprefix(prefix).lower(), targets_by_key, _MAX_SUGGESTIONS)
    return [targets_by_key[key] for key in keys]


def format_target_suggestions(plan: Plan, requested_targets: Iterable[str]) -> str:
    """Suggest valid targets for a command that failed on an unknown target.

    Args:
        plan: The workflow's plan.
        requested_targets: The targets of the command. Valid ones are ignored.

    Returns:
        Lines that list the closest valid targets and then point to the help text.
    """
    valid_targets = list_valid_targets(plan)
    lines = []
    for target in sorted(set(requested_targets) - set(valid_targets)):
        if similar_targets := _find_similar_targets(target, valid_targets):
            lines.append(f"Valid targets similar to {target}:")
            lines += [f"  {similar_target}" for similar_target in similar_targets]
    return "\n".join([*lines, "`salnet run --help` lists the targets."])
