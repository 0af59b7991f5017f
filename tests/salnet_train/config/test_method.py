"""The serialized form of a method's settings, and the names of its components.

A run's name contains a hash of its serialized settings, so a new key would rename stored runs.
"""

import pytest

from salnet_train.config.defaults import read_default_settings
from salnet_train.config.workflow import load_config
from salprep.errors import InputError

RELEASED_ARCHITECTURE_KEYS = {"network", "shared_encoder"}
RELEASED_METHOD_KEYS = RELEASED_ARCHITECTURE_KEYS | {
    "mixing",
    "alpha",
    "tau",
    "beta",
    "teacher",
    "dilated",
    "score_each_pair",
    "function",
    "encoder",
    "encoder_size",
    "foreground",
}
METHODS_WITH_HEAD_SETTING = {"protonet", "cosine"}


def load_custom_method(settings):
    return load_config({"methods": {"custom": settings}}).methods["custom"]


@pytest.fixture(scope="module")
def default_config():
    return load_config()


@pytest.mark.parametrize("method_name", read_default_settings()["methods"])
def test_model_dump_of_built_in_method_has_released_keys(default_config, method_name):
    method = default_config.methods[method_name]
    optional_keys = {"head"} if method_name in METHODS_WITH_HEAD_SETTING else set()
    assert method.model_dump().keys() == RELEASED_METHOD_KEYS | optional_keys
    assert method.architecture.model_dump().keys() == RELEASED_ARCHITECTURE_KEYS


def test_model_dump_of_pretraining_run_has_released_keys(default_config):
    run_config = default_config.build_pretraining_run(default_config.selected_method)
    expected_keys = {"recipe", "seed", "part", "trainval", "store", "architecture", "pretraining"}
    assert run_config.model_dump().keys() == expected_keys


@pytest.mark.parametrize(
    "settings", [{"backbone": "conv4"}, {"pooling": "grid"}, {"head": "cosine"}], ids=str
)
def test_model_dump_with_one_component_set_adds_only_its_key(settings):
    serialized_settings = load_custom_method(settings).model_dump()
    assert serialized_settings == load_custom_method({}).model_dump() | settings
    assert serialized_settings.keys() == RELEASED_METHOD_KEYS | settings.keys()


@pytest.mark.parametrize(
    ("key", "typed_name", "expected_name"),
    [
        ("backbone", "CONV4", "conv4"),
        ("pooling", "Second-Order", "second_order"),
        ("head", "ProtoNet", "protonet"),
    ],
)
def test_method_with_component_in_other_letter_case_stores_registry_name(
    key, typed_name, expected_name
):
    assert load_custom_method({key.title(): typed_name}).model_dump()[key] == expected_name


@pytest.mark.parametrize("key", ["backbone", "pooling", "head"])
def test_method_with_import_path_as_component_preserves_letter_case(key):
    assert load_custom_method({key: "my_module:MyClass"}).model_dump()[key] == "my_module:MyClass"


@pytest.mark.parametrize(
    ("key", "expected_choices"),
    [
        ("backbone", "conv4"),
        ("pooling", "second_order, sosn, grid, none"),
        ("head", "simnet, sosn, relation_net, protonet, cosine"),
    ],
)
def test_method_with_unknown_component_raises_error_that_lists_choices(key, expected_choices):
    expected_message = f"methods.custom.{key}: .* no {key} 'other'. Choose from {expected_choices}"
    with pytest.raises(InputError, match=expected_message):
        load_custom_method({key: "other"})
