"""The captions of plots and formatted tables."""

import pytest

from salnet_train.reports.captions import describe_evaluation, list_settings


def test_describe_evaluation_includes_protocol_episodes_and_seeds(create_row):
    columns = {"split": "val", "protocol": "authors", "episodes": 600, "queries": 3, "trainings": 3}
    caption = describe_evaluation([create_row(**columns)])
    assert caption.startswith(
        "Accuracy (%) on the validation classes of toy under the authors protocol, in 600 episodes "
        "with 5 classes and 3 queries per class."
    )
    assert "the mean of 3 training runs" in caption


@pytest.mark.parametrize(
    ("columns", "expected_ending"),
    [
        ({"detector": "rfcn"}, "weights (rfcn) were trained on ImageNet and DUTS."),
        ({"train_detector": "mnl"}, "weights (mnl) were trained on ImageNet and DUTS."),
        ({"encoder": "vit_dinov2"}, "vit_dinov2 was pre-trained on data that includes ImageNet."),
        ({"encoder": "other"}, "other was pre-trained on external data."),
        ({"detector": "rbd"}, "source size 96x96."),
    ],
    ids=str,
)
def test_describe_evaluation_mentions_external_data_only_if_a_row_used_it(
    create_row, columns, expected_ending
):
    assert describe_evaluation([create_row(), create_row(**columns)]).endswith(expected_ending)


def test_list_settings_includes_settings_that_all_rows_share(create_row):
    rows = [
        create_row(method="sosn", detector="none", train_detector="none", recipe="smoke"),
        create_row(method="inter", alpha=30.0, recipe="smoke"),
    ]
    assert ", ".join(list_settings(rows)) == (
        "recipe smoke, detector rbd, size 84, source size 96x96, inter with α = 30"
    )


def test_list_settings_omits_settings_that_differ_between_rows(create_row):
    rows = [create_row(alpha=1.0), create_row(detector="mnl", train_detector="mnl", alpha=30.0)]
    assert list_settings(rows) == ["recipe fast", "method inter", "size 84", "source size 96x96"]


def test_list_settings_with_transfer_lists_training_dataset(create_row):
    assert list_settings([create_row(dataset="cub")])[-1] == "train dataset toy"


@pytest.mark.parametrize(
    ("changes_by_row", "expected_phrase"),
    [
        (["a=1; b=2", "a=1; b=2"], "recipe fast modified (a=1; b=2)"),
        (["a=1", "a=1; b=2"], "recipe fast modified (a=1; b=2 in some rows)"),
        (["", "b=2"], "recipe fast modified (b=2 in some rows)"),
        (["", "unknown"], "other changes not recorded"),
    ],
)
def test_list_settings_with_changed_recipe_lists_changes(
    create_row, changes_by_row, expected_phrase
):
    rows = [create_row(recipe_changes=changes) for changes in changes_by_row]
    assert expected_phrase in list_settings(rows)


def test_list_settings_omits_method_changes_that_have_their_own_column(create_row):
    rows = [create_row(method_changes=f"head=cosine; beta={beta}") for beta in (0.1, 0.5)]
    assert list_settings(rows, ["beta"])[-1] == "inter modified (head=cosine)"
