"""An evaluation that the workflow plans: its path, its options and its feasibility check."""

from dataclasses import dataclass
from typing import Any

from salnet_train.artifacts import HASH_CACHE_DIRECTORY
from salnet_train.config.limits import check_evaluation_size, check_training_size
from salnet_train.config.protocol import PROTOCOLS, Subset
from salnet_train.config.recipe import EvaluationConfig
from salnet_train.config.run import EpisodicRunConfig
from salnet_train.config.workflow import WorkflowConfig
from salnet_train.data.episodes import find_small_classes
from salnet_train.plan import paths
from salnet_train.plan.datasets import Dataset
from salnet_train.plan.runs import Run
from salnet_train.plan.stores import Stores
from salprep.errors import InputError
from salprep.io.content_hashes import hash_local_model


@dataclass(frozen=True)
class Evaluation:
    """One call of `salnet evaluate`.

    Attributes:
        run: The run to evaluate.
        stores: The stores to evaluate on, whose dataset may differ from the training dataset.
        subset: The classes to evaluate on.
        way: The number of classes in an episode.
        shot: The number of support images per class.
        config: The workflow's settings for this row of the experiment.
    """

    run: Run
    stores: Stores
    subset: Subset
    way: int
    shot: int
    config: WorkflowConfig

    @property
    def evaluation_config(self) -> EvaluationConfig:
        """The numbers of episodes and queries.

        The numbers come from the settings of the evaluated dataset, which may have fewer images
        per class than the training dataset.
        """
        dataset_config = self.stores.dataset.config
        return dataset_config.recipes.get(self.config.recipe, dataset_config.selected_recipe).test

    @property
    def query_stores(self) -> Stores | None:
        """The stores of the composites that replace the query images, if there are any."""
        return self.stores.get_shifted() if self.config.query_backgrounds == "shifted" else None

    @property
    def path(self) -> str:
        """The path of the evaluation's JSON file, whose name lists its settings."""
        name_parts = [
            self.stores.dataset.name,
            *(self.query_stores or self.stores).list_variant_labels(),
            *self.subset.name.split(),
            f"{self.way}way",
            f"{self.shot}shot",
            f"{self.evaluation_config.episodes}x{self.evaluation_config.queries}",
            self.config.protocol,
            f"seed{self.config.test_seed}",
        ]
        return paths.EVALUATION_RECORD.format(run=self.run.name, evaluation="_".join(name_parts))

    def get_inputs(self) -> dict[str, Any]:
        """Return the stores that the job reads, as named Snakemake inputs."""
        inputs = self.stores.get_inputs(self.run.uses_dilation)
        if self.query_stores:
            inputs["query_store"] = self.query_stores.main_path
        return inputs | {"training_store": self._list_training_stores()}

    def build_options(self) -> list[str]:
        """Return the options of `salnet evaluate`."""
        values = self.evaluation_config.model_dump() | {
            "way": self.way,
            "shot": self.shot,
            "split": self.subset.role,
            "part": self.subset.part,
            "protocol": self.config.protocol,
            "seed": self.config.test_seed,
        }
        options = [f"--{name}={value}" for name, value in values.items()]
        options += [f"--training-store={path}" for path in self._list_training_stores()]
        if self.query_stores:
            options.append(f"--query-store={self.query_stores.main_path}")
        return options + self.stores.build_options(self.run.uses_dilation)

    def hash_encoder_files(self) -> list[str]:
        """Return a hash of each file of a `local-dir:` encoder, or an empty list for other models.

        The run of a frozen encoder contains no weights, so only these hashes show a change.
        """
        assert isinstance(self.run.config, EpisodicRunConfig)
        return hash_local_model(self.run.config.hallucination.encoder, HASH_CACHE_DIRECTORY)

    def check_feasible(self) -> None:
        """Reject settings that would otherwise fail only after the long stages have run.

        Raises:
            InputError: An episode exceeds the size limits, a split has too few classes or images,
                the evaluated classes are trained on, or the images are too small for the method.
        """
        run_config = self.run.config
        assert isinstance(run_config, EpisodicRunConfig)
        method = run_config.hallucination
        check_training_size(run_config)
        check_evaluation_size(method, self.way, self.shot, self.evaluation_config)
        self._check_class_sizes(run_config)
        is_same_dataset = self.stores.dataset is self.run.stores.dataset
        if run_config.trainval and self.subset.role == "val" and is_same_dataset:
            raise InputError(
                f"The protocol {self.config.protocol} trains on split=val, so its runs cannot "
                "be evaluated on split=val. Set split=test, or choose another protocol."
            )
        if self.stores.size < method.min_image_size:
            raise InputError(
                f"Expected a `size` of at least {method.min_image_size} for the method "
                f"{run_config.method}, but got {self.stores.size}."
            )

    def _list_training_stores(self) -> list[str]:
        """Return the run's image store if the evaluation is on another dataset, or else no path."""
        is_same_dataset = self.stores.dataset is self.run.stores.dataset
        return [] if is_same_dataset else [self.run.stores.image_path]

    def _check_class_sizes(self, run_config: EpisodicRunConfig) -> None:
        """Raise `InputError` if too few classes or images exist to train, validate or evaluate."""
        mixed_crops = PROTOCOLS[self.config.protocol].mixed_crops

        def check_subset(
            dataset: Dataset, subset: Subset, way: int, shot: int, query_count: int
        ) -> None:
            """Raise `InputError` naming `dataset` if `subset` is too small for an episode."""
            try:
                class_sizes = dataset.get_class_sizes(subset, mixed_crops)
                find_small_classes(subset, class_sizes, way, shot, query_count)
            except InputError as error:
                raise InputError(f"In the dataset {dataset.name}: {error}") from None

        training_dataset = self.run.stores.dataset
        way, shot = run_config.way, run_config.shot
        check_subset(training_dataset, run_config.subset, way, shot, run_config.episodic.queries)
        if not run_config.trainval:
            subset = Subset("val", run_config.part)
            check_subset(training_dataset, subset, way, shot, run_config.validation.queries)
        query_count = self.evaluation_config.queries
        check_subset(self.stores.dataset, self.subset, self.way, self.shot, query_count)
