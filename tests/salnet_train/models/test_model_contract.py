"""The contract of `FewShotModel`, which every method of config/config.yaml must meet."""

from copy import deepcopy

import pytest
import torch

from salnet_train.backends.selection import select_backend
from salnet_train.config.workflow import load_config
from salnet_train.models.interface import create_model
from salprep.errors import InputError

CPU = torch.device("cpu")
CONFIG = load_config()
WAY, SHOT, QUERY_COUNT = 3, 2, 2
SUPPORT_COUNT = WAY * SHOT


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(params=CONFIG.methods)
def method(request):
    """In turn, each built-in method. A pretrained encoder is replaced by a tiny encoder."""
    method = CONFIG.methods[request.param]
    if method.encoder:
        return method.model_copy(update={"encoder": "test_vit", "encoder_size": 64})
    return method


@pytest.fixture
def images(method):
    """The support images of one episode, followed by its queries. Each has a distinct tint."""
    size = max(20, method.min_image_size)
    image_count = SUPPORT_COUNT + QUERY_COUNT
    tints = torch.randint(128, (image_count, 1, 1, 3))
    return (tints + torch.randint(128, (image_count, size, size, 3))).byte()


@pytest.fixture
def masks(method, images):
    mask_count = 3 if method.dilated else 1
    return torch.randint(256, (*images.shape[:3], mask_count), dtype=torch.uint8)


@pytest.fixture
def model(method, images, masks, random_timm_weights, increase_sensitivity):
    """The method's model in evaluation mode, with running statistics from `images`."""
    model = create_default_model(method)
    for module in model.get_stored_modules().values():
        increase_sensitivity(module)
    score_episode(model.train(), images, masks)
    return model.eval()


def create_default_model(method):
    options = CONFIG.selected_recipe.episodic.model_options._replace(shot=SHOT)
    return create_model(method, select_backend(CPU, torch.float32), options)


def extract_episode_features(model, images, masks):
    """Return the (1, way, shot, ...) support features and the (1, queries, ...) query features."""
    features = model.extract_features(images, masks)
    support_features = features.support[:SUPPORT_COUNT].unflatten(0, (1, WAY, SHOT))
    return support_features, features.query[None, SUPPORT_COUNT:]


def score_features(model, support_features, query_features):
    return model.compute_logits(model.process_support_set(support_features), query_features)


def score_episode(model, images, masks):
    return score_features(model, *extract_episode_features(model, images, masks))


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_model_returns_documented_shapes_and_varying_logits(model, images, masks):
    support_features, query_features = extract_episode_features(model, images, masks)
    prototypes = model.process_support_set(support_features)
    logits = model.compute_logits(prototypes, query_features)
    assert prototypes.shape[:2] == (1, WAY)
    assert logits.shape == (1, QUERY_COUNT, WAY)
    assert logits.dtype == torch.float32
    assert logits.std(2).min() > 1e-3


def test_extract_features_is_independent_of_other_images(model, images, masks):
    expected = [features[-1:] for features in model.extract_features(images, masks)]
    assert_close(list(model.extract_features(images[-1:], masks[-1:])), expected)


def test_extract_features_depends_on_mask_only_if_method_is_segmented(model, images, masks):
    features = model.extract_features(images, masks).query
    inverted_features = model.extract_features(images, 255 - masks).query
    is_unchanged = torch.allclose(features, inverted_features, atol=1e-4, rtol=1e-4)
    assert is_unchanged != model.method.segmented


def test_logits_follow_permutation_of_classes(model, images, masks):
    support_features, query_features = extract_episode_features(model, images, masks)
    permutation = [2, 0, 1]
    actual = score_features(model, support_features[:, permutation], query_features)
    assert_close(actual, score_features(model, support_features, query_features)[..., permutation])


def test_logits_are_independent_of_other_queries(model, images, masks):
    support_features, query_features = extract_episode_features(model, images, masks)
    prototypes = model.process_support_set(support_features)
    actual = model.compute_logits(prototypes, query_features[:, 1:])
    assert_close(actual, model.compute_logits(prototypes, query_features)[:, 1:])


def test_fit_scorer_with_shuffled_support_set_matches_compute_logits(model, images, masks):
    support_features, query_features = extract_episode_features(model, images, masks)
    order = torch.tensor([4, 0, 3, 5, 1, 2])
    class_indices = order // SHOT
    scorer = model.fit_scorer(support_features[0].flatten(0, 1)[order], class_indices)
    expected = score_features(model, support_features, query_features)[0]
    torch.testing.assert_close(scorer(query_features[0]), expected, atol=1e-3, rtol=1e-3)


def test_compute_embeddings_returns_unit_vectors(model, images, masks):
    embeddings = model.compute_embeddings(model.extract_features(images, masks).query)
    assert_close(embeddings.norm(dim=1), torch.ones(len(images)))


def test_logits_are_independent_of_other_episodes(model, images, masks):
    first_episode = extract_episode_features(model, images, masks)
    second_episode = extract_episode_features(model, images.roll(1, 0), masks)
    batch = [torch.cat(features) for features in zip(first_episode, second_episode, strict=True)]
    expected = [score_features(model, *first_episode), score_features(model, *second_episode)]
    assert_close(score_features(model, *batch), torch.cat(expected))


def test_stored_modules_restore_logits_in_new_model(model, images, masks):
    restored_model = create_default_model(model.method).eval()
    restored_modules = restored_model.get_stored_modules()
    for name, module in model.get_stored_modules().items():
        restored_modules[name].load_state_dict(module.state_dict())
    assert bool(restored_modules) == bool(model.method.training_stages)
    assert_close(score_episode(restored_model, images, masks), score_episode(model, images, masks))


def test_batch_sizes_for_large_inputs_are_at_least_one(model, images, masks):
    feature_shape = model.extract_features(images[:1], masks[:1]).support.shape[1:]
    assert model.get_image_batch_size(1024, CPU) >= 1
    assert model.get_episode_batch_size((20, 10, *feature_shape), 300, CPU) >= 1


def test_copy_with_batch_statistics_preserves_original_or_raises_if_untrainable(
    model, images, masks
):
    if not model.method.training_stages:
        with pytest.raises(InputError, match="--protocol inductive"):
            model.copy_with_batch_statistics()
        return
    expected_state = deepcopy(model.state_dict())
    logits = score_episode(model.copy_with_batch_statistics(), 255 - images, masks)
    assert logits.shape == (1, QUERY_COUNT, WAY)
    assert not model.training
    torch.testing.assert_close(model.state_dict(), expected_state, atol=0, rtol=0)
