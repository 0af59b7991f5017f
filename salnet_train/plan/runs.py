"""A training run that the workflow plans: its name, its options and the runs that it depends on."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from salnet_train.config.columns import NO_DETECTOR
from salnet_train.config.method import Method
from salnet_train.config.protocol import Subset
from salnet_train.config.run import EpisodicRunConfig, PretrainingRunConfig
from salnet_train.config.workflow import WorkflowConfig
from salnet_train.plan import paths
from salnet_train.plan.datasets import Dataset
from salnet_train.plan.stores import Stores
from salprep.io.hashing import hash_json


@dataclass(frozen=True)
class Run:
    """One call of `salnet pretrain` or `salnet train`.

    Attributes:
        stores: The stores to train on.
        config: The run's settings.
        start: The run whose weights initialise this run's model, if any.
        teacher: The run whose encoder is this run's teacher, if any.
    """

    stores: Stores
    config: PretrainingRunConfig | EpisodicRunConfig
    start: "Run | None" = None
    teacher: "Run | None" = None

    @property
    def uses_dilation(self) -> bool:
        """Whether the run reads the dilated stores."""
        return self.config.uses_dilation

    @cached_property
    def resolved_settings(self) -> dict[str, Any]:
        """The run's settings, plus the stores' settings under the key `store`."""
        return self.config.model_dump() | {"store": self.stores.get_settings(self.uses_dilation)}

    @cached_property
    def name(self) -> str:
        """The main settings in readable form, followed by a hash of all settings."""
        config = self.config
        dataset, detector = self.stores.dataset, self.stores.detector
        task = "pretraining"
        if isinstance(config, EpisodicRunConfig):
            task = f"{config.method}_{config.way}way_{config.shot}shot"
        name_parts = [
            dataset.name,
            config.part,
            detector,
            task,
            config.recipe,
            f"seed{config.seed}",
        ]
        dependencies = [run.name if run else None for run in (self.start, self.teacher)]
        dependencies += dataset.list_trained_weights(detector)
        dependencies += self.stores.list_variant_labels()
        name_parts.append(hash_json([self.resolved_settings, dependencies])[:8])
        return "_".join(name_part for name_part in name_parts if name_part)

    @property
    def directory(self) -> str:
        """The path of the run's directory."""
        return paths.RUN_DIRECTORY.format(run=self.name)

    @property
    def weights_path(self) -> str:
        """The path of the run's weights."""
        return paths.RUN_WEIGHTS.format(run=self.name)

    @property
    def record_path(self) -> str:
        """The path of the run's run.json."""
        return paths.RUN_RECORD.format(run=self.name)

    def iter_lineage(self) -> Iterator["Run"]:
        """Yield this run's direct and indirect dependencies in training order, then this run."""
        for dependency in (self.start, self.teacher):
            if dependency:
                yield from dependency.iter_lineage()
        yield self

    @property
    def parent_directories(self) -> dict[str, str]:
        """The directory of each parent run, under the optional keys "start" and "teacher"."""
        parents = {"start": self.start, "teacher": self.teacher}
        return {role: run.directory for role, run in parents.items() if run}

    @property
    def splits(self) -> list[str]:
        """The splits that the run is trained and validated on."""
        splits = list(self.config.subset.splits)
        if isinstance(self.config, EpisodicRunConfig) and not self.config.trainval:
            splits += Subset("val", self.config.part).splits
        return splits

    def get_inputs(self) -> dict[str, Any]:
        """Return the named Snakemake inputs of the run's job."""
        parent_paths = [
            path
            for run in (self.start, self.teacher)
            if run
            for path in (run.weights_path, run.record_path)
        ]
        unique_paths = list(dict.fromkeys(parent_paths))  # `start` may also be `teacher`.
        return self.stores.get_inputs(self.uses_dilation) | {"parents": unique_paths}

    def build_options(self) -> list[str]:
        """Return the options of `salnet pretrain` or `salnet train`."""
        options = [f"--{role}={directory}" for role, directory in self.parent_directories.items()]
        options += self.stores.build_options(self.uses_dilation)
        # The command merges the settings over those of the default method. A pre-training run
        # without hallucination omits that key, so it would inherit the default method's value.
        settings = {"hallucination": None} | self.resolved_settings
        return [*options, f"--settings={json.dumps(settings)}"]


def select_method(config: WorkflowConfig, name: str, method: Method) -> WorkflowConfig:
    """Return a copy of `config` whose only method is `method`, selected under `name`."""
    return config.model_copy(update={"method": name, "methods": {name: method}})


def plan_run(dataset: Dataset, config: WorkflowConfig, shot: int, seed: int) -> Run:
    """Plan an episodic training run, with its start run and its teacher run.

    Args:
        dataset: The dataset to train on.
        config: The settings that select the method, detector, size, way, part and recipe.
        shot: The number of support images per class.
        seed: The random seed of the training run.

    Returns:
        The episodic run. Its `start` and `teacher`, if set, must be trained first.
    """
    recipe = config.selected_recipe
    part = config.part if dataset.has_parts else ""

    def select_stores(method: Method) -> Stores:
        detector = config.detector if method.segmented else NO_DETECTOR
        return Stores(dataset, detector, config.size, config.framing)

    def plan_pretraining(method: Method) -> Run:
        pretraining_seed = seed if config.pretraining_seed is None else config.pretraining_seed
        pretraining_config = config.build_pretraining_run(method, pretraining_seed, part)
        return Run(select_stores(method), pretraining_config)

    run_config = config.build_episodic_run(shot, seed, part)
    method = run_config.hallucination

    # A positive `beta` requires a teacher: a pre-training run if the recipe has pre-training, and
    # an episodic run if it has none.
    teacher = None
    if method.beta and recipe.pretraining:
        # A teacher with the method's architecture is the method's own pre-training run, even if
        # that run hallucinates. The channels of a separate run would not correspond to the model's.
        has_same_architecture = method.teacher_method.architecture == method.architecture
        teacher = plan_pretraining(method if has_same_architecture else method.teacher_method)
    elif method.beta:
        teacher_config = select_method(config, method.teacher, method.teacher_method)
        teacher = plan_run(dataset, teacher_config, shot, seed)

    # With `continued_steps`, a run with several shots fine-tunes the 1-shot run.
    start = None
    if shot > 1 and recipe.continued_steps and "episodic" in method.training_stages:
        start = plan_run(dataset, config, shot=1, seed=seed)
        episodic_config = run_config.episodic.model_copy(update={"steps": recipe.continued_steps})
        run_config = run_config.model_copy(update={"episodic": episodic_config})
    elif recipe.pretraining and "pretraining" in method.training_stages:
        start = plan_pretraining(method)
    return Run(select_stores(method), run_config, start, teacher)
