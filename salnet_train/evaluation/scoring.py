"""A model's logits and accuracies on many episodes."""

import numpy as np
import torch
from torch import Tensor

from salnet_train.data.episodes import Episodes
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.feature_cache import (
    FeatureCache,
    extract_stored_features,
    partition_episodes,
)
from salnet_train.models.interface import Features, FewShotModel
from salprep.errors import DivergenceError
from salprep.runtime.progress import track_progress

# The authors' code evaluates on batches of this many queries of each class.
BATCH_STATISTICS_QUERY_COUNT = 2


def compute_episode_accuracies(
    model: FewShotModel,
    reader: StoreReader,
    episodes: Episodes,
    batch_statistics: bool = False,
    query_reader: StoreReader | None = None,
) -> np.ndarray:
    """Return the accuracy of `model` on each of `episodes`, in percent.

    With `batch_statistics`, each batch is normalised by its statistics, as in the authors' code.
    With `query_reader`, the queries are that reader's images at the same indices.
    """
    compute_logits = compute_batch_normalized_logits if batch_statistics else compute_episode_logits
    return compute_accuracies(compute_logits(model, reader, episodes, query_reader))


def compute_accuracies(logits: Tensor) -> np.ndarray:
    """Return each episode's accuracy in percent, from (episodes, way × queries, way) `logits`.

    The queries of an episode must be grouped by class, in the order of the classes.

    Raises:
        DivergenceError: If a logit is NaN, which `argmax` would turn into a plausible accuracy.
    """
    if nan_count := int(logits.isnan().sum()):
        raise DivergenceError(
            f"{nan_count:,} of the model's {logits.numel():,} logits are NaN, so it has no "
            "accuracy. Check any custom component for a division by zero, or lower the learning "
            "rate."
        )
    episode_count, _, way = logits.shape
    predictions = logits.argmax(2).cpu().numpy().reshape(episode_count, way, -1)
    return 100 * (predictions == np.arange(way)[:, None]).mean((1, 2))


@torch.no_grad()
def compute_episode_logits(
    model: FewShotModel,
    reader: StoreReader,
    episodes: Episodes,
    query_reader: StoreReader | None = None,
) -> Tensor:
    """Put `model` in evaluation mode, and score each query of `episodes` independently.

    Returns:
        (episodes, way × queries, way) logits.
    """
    sample_features = extract_stored_features(model.eval(), reader, np.zeros(1, int))
    parts = partition_episodes(episodes, sample_features)
    return torch.cat(
        [_score_from_cache(model, reader, part, sample_features, query_reader) for part in parts]
    )


@torch.no_grad()
def compute_batch_normalized_logits(
    model: FewShotModel,
    reader: StoreReader,
    episodes: Episodes,
    query_reader: StoreReader | None = None,
) -> Tensor:
    """Score `episodes` as the authors' code does, normalising each batch by its statistics.

    The support set is one batch, and the queries form batches of two for each class.

    Returns:
        (episodes, way × queries, way) logits.

    Raises:
        InputError: If the model does not support this protocol.
    """
    model = model.copy_with_batch_statistics()
    query_reader = query_reader or reader
    episode_count, way, query_count = episodes.query.shape
    logits = torch.empty(episode_count, way, query_count, way, device=reader.device)
    for index in track_progress("score", episode_count, range(episode_count)):
        support_features = extract_stored_features(model, reader, episodes.support[index]).support
        prototypes = model.process_support_set(support_features.unflatten(0, (1, way, -1)))
        for start in range(0, query_count, BATCH_STATISTICS_QUERY_COUNT):
            query_slice = slice(start, start + BATCH_STATISTICS_QUERY_COUNT)
            # Dilated backgrounds would change the statistics, and only the support set uses them.
            query_indices = episodes.query[index, :, query_slice]
            batch = query_reader.read_batch(query_indices).drop_dilated_masks()
            query_features = model.extract_features(batch.images, batch.masks).query
            batch_logits = model.compute_logits(prototypes, query_features[None])
            logits[index, :, query_slice] = batch_logits.view(way, -1, way)
    return logits.flatten(1, 2)


def _score_from_cache(
    model: FewShotModel,
    reader: StoreReader,
    episodes: Episodes,
    sample_features: Features,
    query_reader: StoreReader | None,
) -> Tensor:
    """Return the logits of `episodes`, encoding each of their images only once."""
    cache = FeatureCache(model, reader, episodes, sample_features, query_reader)
    episode_count, way, shot = episodes.support.shape
    query_count = episodes.query[0].size
    support_shape = way, shot, *sample_features.support.shape[1:]
    batch_size = model.get_episode_batch_size(support_shape, query_count, reader.device)
    # The result is allocated up front, because small results that are kept between large
    # temporary tensors would fragment the heap.
    logits = torch.empty(episode_count, query_count, way, device=reader.device)
    starts = range(0, episode_count, batch_size)
    for start in track_progress("score", len(starts), starts):
        batch = slice(start, start + batch_size)
        prototypes = model.process_support_set(cache.support.get_features(episodes.support[batch]))
        query_features = cache.query.get_features(episodes.query[batch]).flatten(1, 2)
        logits[batch] = model.compute_logits(prototypes, query_features)
    return logits
