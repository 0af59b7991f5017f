"""The `Plan`, through which the rules look up datasets, runs and evaluations by name."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from salnet_train.config.workflow import Experiment, load_config
from salnet_train.plan import paths
from salnet_train.plan.datasets import DEMO_NAME, Dataset
from salnet_train.plan.detectors import DetectorTraining
from salnet_train.plan.errors import UnknownTargetError
from salnet_train.plan.evaluations import Evaluation
from salnet_train.plan.experiments import create_detector_comparison, plan_evaluations
from salnet_train.plan.overrides import load_overrides, resolve_path
from salnet_train.plan.runs import Run
from salprep.datasets import class_directories, locate_dataset
from salprep.datasets.entries import LAYOUT_HINT
from salprep.errors import InputError
from salprep.io.file_names import is_ignored_file


def _is_single_dataset(directory: Path, subdirectory_names: set[str]) -> bool:
    """Return whether `directory` is itself a dataset, rather than a directory of datasets."""
    # A download of miniImageNet has at most the subdirectories images/ and data/, so only its
    # files identify it. The format `class_folders` means that no other format is recognised.
    if subdirectory_names <= {"images", "data"}:
        if not directory.is_dir():
            return False
        root, dataset_format = locate_dataset(directory)
        return root == directory and dataset_format is not class_directories.FORMAT
    return {"train", "test"} <= subdirectory_names or "part1" in subdirectory_names


def _find_datasets(data_directory: Path) -> dict[str, Path]:
    """Return the directories of the datasets in `data_directory`, by name."""
    directories = {
        path.name: path
        for path in sorted(data_directory.glob("*"))
        if path.is_dir() and not is_ignored_file(path.name)
    }
    if _is_single_dataset(data_directory, set(directories)):
        raise InputError(
            f"data_dir must be a directory of datasets, but {data_directory} is a single dataset. "
            "Set data_dir to its parent directory."
        )
    return directories


class Plan:
    """Everything that the workflow can build with the user's settings and data.

    A run's name ends in a hash of its settings, so the settings cannot be parsed from the name.
    Runs and evaluations are therefore registered when an experiment is planned, and the rules
    look them up by name afterwards.

    Attributes:
        allows_gpu: The setting `gpu`.
        data_directory: The resolved setting `data_dir`.
        user_dataset_names: The names of the datasets in `data_directory`.
        datasets: The user's datasets and the built-in demo, by name.
        runs: The registered runs, by name.
        evaluations: The registered evaluations, by path.
    """

    def __init__(self, snakemake_config: dict[str, Any], invocation_directory: Path) -> None:
        """Validate the settings and find the datasets.

        Args:
            snakemake_config: The values from `--config` and `--configfile`.
            invocation_directory: The directory in which the command was started. It differs from
                the working directory if `--directory` is passed.

        Raises:
            InputError: A setting is invalid, or `data_dir` is not a directory of datasets.
        """
        overrides = load_overrides(snakemake_config, invocation_directory)
        config = load_config(overrides)
        self.allows_gpu = config.gpu
        self.data_directory = resolve_path(config.data_dir, invocation_directory)
        if "data_dir" in overrides and not self.data_directory.is_dir():
            raise InputError(f"data_dir is {self.data_directory}, which is not a directory.")

        user_directories = _find_datasets(self.data_directory)
        self.user_dataset_names = list(user_directories)
        directories: dict[str, Path | None] = {DEMO_NAME: None, **user_directories}
        if unknown_names := overrides.get("datasets", {}).keys() - directories.keys():
            raise InputError(
                f"`datasets` has settings for {min(unknown_names)}, but {self.data_directory} has "
                f"no dataset of that name. Choose from {', '.join(directories)}."
            )
        self.datasets = {
            name: Dataset(name, directory, load_config(overrides, name))
            for name, directory in directories.items()
        }
        self.runs: dict[str, Run] = {}
        self.evaluations: dict[str, Evaluation] = {}

    @cached_property
    def detector_names(self) -> list[str]:
        """The names of the detectors of all datasets."""
        configs = [dataset.config for dataset in self.datasets.values()]
        return sorted({name for config in configs for name in config.detectors})

    @cached_property
    def experiment_names(self) -> list[str]:
        """The names of the experiments of all datasets."""
        configs = [dataset.config for dataset in self.datasets.values()]
        return sorted({name for config in configs for name in config.experiments})

    def get_dataset(self, name: str) -> Dataset:
        """Return the dataset called `name`.

        Raises:
            UnknownTargetError: No dataset is called `name`.
            InputError: `name` contains a character that Snakemake reserves for its patterns.
        """
        directory = self.data_directory / name
        if name not in self.datasets:
            message = f"There is no dataset at {directory}. {LAYOUT_HINT}"
            if name == "mini":
                message += " docs/data.md says where to get miniImageNet."
            raise UnknownTargetError(message)
        if set(name) & set("{}<>"):
            raise InputError(
                "Expected a dataset name without the characters '{', '}', '<' and '>', but got "
                f"'{name}'. Rename {directory}."
            )
        return self.datasets[name]

    def check_names_for_cluster(self) -> None:
        """Raise `InputError` if a dataset's name is not safe in an unquoted shell command.

        Snakemake passes a job's wildcards to a cluster's scheduler through a shell, and does not
        quote them fully.
        """
        for name in self.user_dataset_names:
            if not re.fullmatch(r"\w[\w.+-]*", name):
                raise InputError(
                    "On a cluster, a dataset name must start with a letter, a digit or '_', and "
                    "may also contain '.', '+' and '-', but no other characters. "
                    f"Rename {self.data_directory / name}."
                )

    def register_experiment(self, dataset: Dataset, experiment: Experiment) -> list[Evaluation]:
        """Register and return the evaluations of `experiment` on `dataset`, in row order."""
        evaluations = []
        for evaluation in plan_evaluations(experiment.sweep, dataset, self.datasets):
            self.evaluations[evaluation.path] = evaluation
            self.runs.update((run.name, run) for run in evaluation.run.iter_lineage())
            evaluations.append(evaluation)
        return evaluations

    def list_table_inputs(self, dataset: Dataset, experiment: Experiment) -> list[str]:
        """Return the paths of the evaluations in the table of `experiment` on `dataset`.

        Raises:
            InputError: `Evaluation.check_feasible` rejects one of the evaluations.
        """
        evaluations_by_path = {
            evaluation.path: evaluation
            for evaluation in self.register_experiment(dataset, experiment)
        }
        for evaluation in evaluations_by_path.values():
            evaluation.check_feasible()
        return list(evaluations_by_path)

    def get_default_run(self, dataset: Dataset) -> Run:
        """Return the first run of the method and detector that the settings of `dataset` select."""
        experiment = create_detector_comparison(dataset.config.detector)
        return self.register_experiment(dataset, experiment)[0].run

    def get_run(self, name: str) -> Run:
        """Return the run called `name`, or raise `InputError` if no experiment includes it."""
        if name not in self.runs:
            self._register_all_experiments()
        if name not in self.runs:
            raise InputError(
                f"The current settings define no run named {name}. Pass the --config or "
                "--configfile options with which the run was created."
            )
        return self.runs[name]

    def get_evaluation(self, run_name: str, evaluation_name: str) -> Evaluation:
        """Return the evaluation `evaluation_name` of the run `run_name`, or raise `InputError`."""
        run = self.get_run(run_name)
        path = paths.EVALUATION_RECORD.format(run=run.name, evaluation=evaluation_name)
        if path not in self.evaluations:
            self._register_all_experiments()
        if path not in self.evaluations:
            raise InputError(
                f"The current settings define no evaluation {path}. Pass the --config or "
                "--configfile options with which the evaluation was created."
            )
        return self.evaluations[path]

    def get_detector_training(self, name: str) -> DetectorTraining:
        """Return the detector training called `name`, or raise `InputError` if there is none."""
        for dataset in self.datasets.values():
            for training in dataset.detector_trainings.values():
                if training.name == name:
                    return training
        raise InputError(
            "The current value of detector_training produces no weights file named "
            f"{name}.safetensors. Pass the --config or --configfile options with which the file "
            "was created."
        )

    def _register_all_experiments(self) -> None:
        """Register every experiment, so that any run or evaluation can be looked up by name.

        Planning a table normally registers its runs and evaluations. A cluster node plans no
        table, because its target is the output of a single job.
        """
        all_detectors = create_detector_comparison("all")
        for dataset in self.datasets.values():
            for experiment in (*dataset.config.experiments.values(), all_detectors):
                # An invalid experiment must not prevent the lookup of another experiment's job.
                with suppress(InputError):
                    self.register_experiment(dataset, experiment)
