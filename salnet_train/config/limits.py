"""Checks that reject episodes whose size exceeds the fixed memory limits."""

from salnet_train.config.method import Method
from salnet_train.config.recipe import EvaluationConfig
from salnet_train.config.run import EpisodicRunConfig
from salprep.errors import InputError
from salprep.limits import MAX_EPISODE_ITEMS, MAX_EVALUATION_IMAGES


def check_evaluation_size(method: Method, way: int, shot: int, config: EvaluationConfig) -> None:
    """Raise InputError if evaluating `method` on the episodes of `config` exceeds a limit."""
    episode_shape = way, shot, config.queries
    _check_episode_size(method, *episode_shape)
    image_count = config.episodes * way * (shot + config.queries)
    description = f"images in {config.episodes:,} episodes"
    _check_count(image_count, MAX_EVALUATION_IMAGES, description, *episode_shape)


def check_training_size(run: EpisodicRunConfig) -> None:
    """Raise InputError if a training step or a validation of `run` would exceed a limit."""
    method = run.hallucination
    if "episodic" not in method.training_stages:
        return
    episode_shape = run.way, run.shot, run.episodic.queries
    _check_episode_size(method, *episode_shape)
    # An evaluation scores the pairs in chunks, but a training step holds all of them in memory.
    prototype_count = run.way * (run.shot if method.score_each_pair else 1)
    pair_count = prototype_count * run.way * run.episodic.queries
    _check_count(pair_count, MAX_EPISODE_ITEMS, "query-class pairs in an episode", *episode_shape)
    check_evaluation_size(method, run.way, run.shot, run.validation)


def _check_episode_size(method: Method, way: int, shot: int, query_count: int) -> None:
    """Raise InputError if one episode has too many images or hallucinated pairs."""
    episode_shape = way, shot, query_count
    _check_count(
        way * (shot + query_count), MAX_EPISODE_ITEMS, "images in an episode", *episode_shape
    )
    pair_count = way * shot * method.get_mixing_group_size(way, shot)
    _check_count(pair_count, MAX_EPISODE_ITEMS, "hallucinated pairs in an episode", *episode_shape)


def _check_count(
    count: int, limit: int, description: str, way: int, shot: int, query_count: int
) -> None:
    """Raise InputError if `count` exceeds `limit`. `description` names the counted items."""
    if count > limit:
        raise InputError(
            f"way={way}, shot={shot} and queries={query_count} give {count:,} {description}, but "
            f"the limit is {limit:,}."
        )
