"""Validation during episodic training."""

import numpy as np

from salnet_train.config.run import EpisodicRunConfig
from salnet_train.data.exclusions import find_exclusions
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.scoring import compute_episode_accuracies
from salnet_train.models.interface import FewShotModel

# Every run is validated on the same episodes, which differ from those of any usual `test_seed`.
VALIDATION_SEED = 2**31


class Validator:
    """Measures accuracy on the fixed validation episodes of `config`, which `reader` provides.

    The episodes contain no copy of an image whose signature is in `training_signatures`.

    Raises:
        InputError: If a validation class has only training images, or too few classes remain.
    """

    def __init__(
        self, reader: StoreReader, config: EpisodicRunConfig, training_signatures: np.ndarray
    ) -> None:
        self.reader = reader
        is_excluded = find_exclusions(reader, training_signatures).is_excluded
        self.sampler = reader.create_sampler(
            config.way,
            config.shot,
            config.validation.queries,
            VALIDATION_SEED,
            config.mixed_crops,
            is_excluded,
        )
        self.episodes = self.sampler.sample_episodes(config.validation.episodes)

    def compute_accuracy(self, model: FewShotModel) -> float:
        """Return the mean accuracy of `model` in percent, and leave `model` in training mode."""
        accuracies = compute_episode_accuracies(model, self.reader, self.episodes)
        model.train()
        return round(float(accuracies.mean()), 2)
