"""Prototypes for the classifier of a trained run."""

import json

import numpy as np
import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.config.protocol import Subset
from salnet_train.data.episodes import Episodes
from salnet_train.data.reader import StoreReader
from salnet_train.evaluation.scoring import compute_episode_logits
from salnet_train.prediction.loading import load_model


@pytest.mark.parametrize(
    "method_settings",
    [
        {"mixing": "inter", "alpha": 1},
        {"mixing": "intra", "dilated": True},
        {"mixing": "intra", "score_each_pair": True},
        {"network": "sosn"},
    ],
    ids=["inter", "dilated", "score_each_pair", "sosn"],
)
def test_fit_scorer_with_equal_class_sizes_gives_logits_of_evaluation(
    run_salnet, store_directory, tmp_path, method_settings
):
    store_path = store_directory / "rbd.h5"
    dilated_paths = []
    if method_settings.get("dilated"):
        dilated_paths = [store_directory / "r1.h5", store_directory / "r2.h5"]
    options = ["--recipe=smoke", "--way=3", "--method=no_hallucination"]
    options += [f"--settings={json.dumps({'hallucination': method_settings})}"]
    options += [f"--dilated={path}" for path in dilated_paths]
    run_salnet("train", store_path, tmp_path, *options)
    loaded_model = load_model(tmp_path, Backend(optimized=True))
    model = loaded_model.model
    indices_by_class, query_indices = [[0, 3], [6, 9], [12, 15]], [20, 21, 22]
    episodes = Episodes(np.array([indices_by_class]), np.reshape(query_indices, (1, 3, 1)))
    with StoreReader(store_path, Subset("test"), torch.device("cpu"), dilated_paths) as reader:
        (expected,) = compute_episode_logits(model, reader, episodes)
        batch = reader.read_batch(np.arange(23))

    masks = torch.from_numpy(loaded_model.create_masks(batch.masks[..., 0].numpy()))
    with torch.no_grad():
        features = model.extract_features(batch.images, masks)
        support_features = features.support[np.ravel(indices_by_class)]
        scorer = model.fit_scorer(support_features, torch.tensor([0, 0, 1, 1, 2, 2]))
        actual = scorer(features.query[query_indices])

    torch.testing.assert_close(actual, expected, atol=expected.std().item() / 100, rtol=0)
