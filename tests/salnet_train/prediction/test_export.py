"""`salnet export`. Exports are slow, so each test covers a different model structure."""

import numpy as np
import onnxruntime
import pytest
import torch

from salnet_train.backends.base import Backend
from salnet_train.prediction.export import EpisodeClassifier
from salnet_train.prediction.loading import load_model
from salprep.stages.ingest import ingest_dataset

WAY, SHOT = 3, 2


def create_random_inputs(rng, image_size, query_count):
    shapes = {
        "support": (WAY, SHOT, image_size, image_size, 3),
        "support_masks": (WAY, SHOT, image_size, image_size, 1),
        "queries": (query_count, image_size, image_size, 3),
        "query_masks": (query_count, image_size, image_size, 1),
    }
    return {name: rng.integers(256, size=shape, dtype=np.uint8) for name, shape in shapes.items()}


@pytest.fixture
def relation_net_run(run_salnet, demo_directory, tmp_path):
    """A Relation Net run. It compares feature maps instead of pooled descriptors."""
    ingest_dataset(demo_directory, tmp_path / "images.h5", size=48)
    overrides = {
        "episodic": {"steps": 30, "queries": 1},
        "validation": {"episodes": 2, "queries": 1},
    }
    options = "--method=relation_net", f"--settings={overrides}"
    run_salnet("train", tmp_path / "images.h5", tmp_path / "run", *options)
    return tmp_path / "run"


@pytest.fixture
def frozen_encoder_name(random_timm_weights):
    return "test_vit"


@pytest.mark.parametrize("fixture_name", ["trained_run", "relation_net_run", "frozen_encoder_name"])
def test_export_writes_graph_that_gives_model_logits_for_any_query_count(
    run_salnet, request, tmp_path, rng, fixture_name
):
    model_name = request.getfixturevalue(fixture_name)

    run_salnet("export", model_name, tmp_path / "model.onnx", f"--way={WAY}", f"--shot={SHOT}")

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    loaded_model = load_model(model_name, Backend())
    for query_count in 1, 7:
        inputs = create_random_inputs(rng, loaded_model.input_sizes.nominal, query_count)
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        with torch.no_grad():
            expected = EpisodeClassifier(loaded_model.model)(**tensors).numpy()
        (actual,) = session.run(["logits"], inputs)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, strict=True)
        assert np.ptp(expected) > 1e-3  # Constant logits would make the comparison meaningless.
