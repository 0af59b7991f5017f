"""The model on a frozen timm encoder, with random weights instead of pretrained ones."""

import json

import pytest
import torch
from torch.nn import functional as F

from salnet_train.backends.base import Backend
from salnet_train.config.method import Method
from salnet_train.models.frozen import encoders, pretrained
from salnet_train.models.frozen.descriptors import PART_COUNT
from salnet_train.models.interface import create_model
from salprep.errors import InputError
from salprep.learning.timm_models import create_timm_model

pytestmark = pytest.mark.usefixtures("random_timm_weights")


# One transformer block keeps the tests fast, and leaves each model's pooling and head unchanged.
SMALL_TRANSFORMER = {"depth": 1, "embed_dim": 48, "num_heads": 3}


def create_frozen_model(encoder_name, image_size, **settings):
    method = Method(network="frozen", encoder=encoder_name, encoder_size=image_size, **settings)
    return create_model(method, Backend())


@pytest.fixture
def small_encoders(monkeypatch):
    """Randomise the encoders' weights, including normalisation layers, and shrink transformers."""

    def create_small_model(name, _pretrained, image_size, **options):
        size_options = SMALL_TRANSFORMER if "patch" in name else {}
        model = create_timm_model(name, False, image_size, **options, **size_options)
        for parameter in model.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        return model

    monkeypatch.setattr(pretrained, "create_timm_model", create_small_model)


@pytest.fixture
def images(rng):
    return torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8)


def standardize_images(model, images):
    """Return the timm input for `images`, which have twice the encoder's size."""
    return F.avg_pool2d((images.permute(0, 3, 1, 2) - model.encoder.mean) / model.encoder.std, 2)


@pytest.mark.usefixtures("small_encoders")
@pytest.mark.parametrize(
    "encoder_name",
    [
        "vit_base_patch16_siglip_224",  # Attention pooling.
        "beit_base_patch16_224",  # A norm after average pooling, although there is a class token.
        "eva02_tiny_patch14_224",
        "deit_tiny_distilled_patch16_224",  # The mean of two tokens.
        "vit_small_patch14_reg4_dinov2",
        "test_convnext",  # A norm after average pooling.
        "mobilenetv3_small_050",  # A projection to another width.
        "test_mambaout",  # Channels-last features, and a projection.
    ],
)
def test_extract_features_without_foreground_equals_timm_pooled_embedding(images, encoder_name):
    model = create_frozen_model(encoder_name, 112, foreground=0)

    features = model.extract_features(images, torch.zeros_like(images[..., :1])).query

    expected = F.normalize(model.encoder.network(standardize_images(model, images)))
    torch.testing.assert_close(model.compute_embeddings(features), expected, atol=1e-4, rtol=0)


@pytest.mark.usefixtures("small_encoders")
@pytest.mark.parametrize("encoder_name", ["vit_small_patch14_reg4_dinov2", "vit_tiny_patch16_224"])
def test_sparse_encoder_that_keeps_all_patches_equals_timm_pooled_embedding(
    images, encoder_name, monkeypatch
):
    monkeypatch.setattr(encoders, "INPUT_PATCH_FRACTION", 1)
    monkeypatch.setattr(encoders, "KEPT_PATCH_FRACTION", 1)
    model = create_frozen_model(encoder_name, 112)

    features = model.extract_features(images, torch.full_like(images[..., :1], 255)).query

    expected = F.normalize(model.encoder.network(standardize_images(model, images)))
    torch.testing.assert_close(model.compute_embeddings(features), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "encoder_name", ["test_vit", "test_resnet", "test_efficientnet", "test_mambaout"]
)
def test_extract_features_ignores_pixels_far_from_mask(rng, encoder_name):
    model = create_frozen_model(encoder_name, 64)
    images = torch.randint(256, (1, 128, 128, 3), dtype=torch.uint8).repeat(3, 1, 1, 1)
    masks = torch.zeros(3, 64, 64, 1, dtype=torch.uint8)
    masks[:, 8:28, 8:28] = 255
    images[1, 90:] = 0  # This region is background.
    images[2, 20:50, 20:50] = 0  # This region is foreground.

    features = model.extract_features(images, masks, torch.full((3, 2), 1000.0))
    original, new_background, new_foreground = features.query

    assert original.shape == (PART_COUNT + 2, model.encoder.network.head_hidden_size)
    torch.testing.assert_close(new_background, original)
    assert (new_foreground - original).norm() > 1e-3


def test_extract_features_with_empty_mask_equals_features_with_full_mask(rng):
    model = create_frozen_model("test_vit", 64)
    images = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    empty_mask = torch.zeros(1, 64, 64, 1, dtype=torch.uint8)

    actual = model.extract_features(images, empty_mask).query

    torch.testing.assert_close(actual, model.extract_features(images, empty_mask + 255).query)


@pytest.mark.parametrize(("encoder_name", "image_size"), [("test_resnet", 32), ("coat_tiny", 224)])
def test_create_model_with_encoder_without_patch_grid_raises_input_error(encoder_name, image_size):
    with pytest.raises(InputError, match=f"{encoder_name} .* at encoder_size={image_size}"):
        create_frozen_model(encoder_name, image_size)


def test_evaluate_with_frozen_encoder_run_writes_row_without_training_time(
    run_salnet, store_directory, tmp_path
):
    store_path, output_path = store_directory / "rbd.h5", tmp_path / "test.json"
    # In the settings of a run, the key `hallucination` holds all settings of its method.
    overrides = {"hallucination": {"encoder": "test_vit", "encoder_size": 48}}
    run_salnet("train", store_path, tmp_path, "--method=dinov2", f"--settings={overrides}")

    run_salnet("evaluate", tmp_path, store_path, output_path, "--episodes=30", "--queries=3")

    row = json.loads(output_path.read_text())["row"]
    assert (row["encoder"], row["detector"], row["train_seconds"]) == ("test_vit", "rbd", "")
    assert row["accuracy"] > 28  # Chance is 20%, and even random features distinguish colours.
