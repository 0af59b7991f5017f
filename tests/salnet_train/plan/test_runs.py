"""The names of planned runs, and the runs that they depend on."""

import json

import pytest

from salnet_train.plan import Plan, create_detector_comparison

HALLUCINATION_OVERRIDES = {"recipes": {"fast": {"pretraining_hallucination": {}}}}


@pytest.fixture
def plan_demo_run(tmp_path):
    """A function that returns the demo's only run with the detector RBD, given `overrides`."""

    def plan_run(overrides):
        plan = Plan(overrides, tmp_path)
        (evaluation,) = plan.register_experiment(
            plan.get_dataset("demo"), create_detector_comparison("rbd")
        )
        return evaluation.run

    return plan_run


def test_plan_run_with_paper_recipe_has_teacher_without_hallucination(plan_demo_run):
    run = plan_demo_run({"recipe": "paper", "shots": 5})
    assert run.name.startswith("demo_rbd_inter_5way_5shot_paper_seed0_")
    assert run.teacher.name.startswith("demo_rbd_no_hallucination_5way_5shot_paper_seed0_")
    assert (run.start, run.teacher.teacher) == (None, None)


def test_run_name_differs_for_each_setting_that_affects_training(plan_demo_run):
    all_overrides = [
        {},
        {"size": 40},
        {"framing": "object"},
        {"framing": "object", "object_detector": "MNL"},
        {"methods": {"inter": {"alpha": 2}}},
        {"methods": {"inter": {"head": "cosine"}}},
        {"methods": {"inter": {"pooling": "sosn"}}},
        {"detectors": {"rbd": {"superpixels": 99}}},
        {"protocol": "trainval"},
        {"seeds": 1},
        {"seeds": 1, "pretraining_seed": 0},
        {"recipes": {"fast": {"pretraining": {"steps": 7}}}},
        {"method": "intra_dilated"},
        {"method": "intra_dilated", "radii": {"r1": 0.01}},
    ]
    run_names = {plan_demo_run(overrides).name for overrides in all_overrides}
    assert len(run_names) == len(all_overrides)


@pytest.mark.parametrize(
    ("method_name", "released_name"),
    [
        ("inter", "demo_rbd_inter_5way_1shot_fast_seed0_fc0e7fc5"),
        ("intra_dilated", "demo_rbd_intra_dilated_5way_1shot_fast_seed0_83ec5e9e"),
        ("relation_net", "demo_none_relation_net_5way_1shot_fast_seed0_12cf2060"),
        ("dinov2", "demo_rbd_dinov2_5way_1shot_fast_seed0_d3211cbc"),
    ],
)
def test_run_name_with_default_settings_equals_released_name(
    plan_demo_run, method_name, released_name
):
    # Under another name, the workflow would not find a user's finished run and would train again.
    assert plan_demo_run({"method": method_name}).name == released_name


@pytest.mark.parametrize(
    ("method_name", "expected"),
    [
        ("inter", {"mixing": "inter", "dilated": False, "alpha": 1}),
        ("inter_trir", {"mixing": "inter", "dilated": False, "alpha": 0}),
        ("intra_dilated", {"mixing": "intra", "dilated": True, "alpha": 0}),
    ],
)
def test_plan_run_with_pretraining_hallucination_uses_one_run_as_start_and_teacher(
    plan_demo_run, method_name, expected
):
    run = plan_demo_run(HALLUCINATION_OVERRIDES | {"method": method_name})
    assert run.start.config.hallucination.model_dump(include=set(expected)) == expected
    assert bool(run.start.get_inputs()["dilated"]) == expected["dilated"]
    assert run.teacher.name == run.start.name


@pytest.mark.parametrize("method_name", ["no_hallucination", "sosn"])
def test_pretraining_hallucination_does_not_affect_method_without_mixing(
    plan_demo_run, method_name
):
    overrides = {"method": method_name}
    assert plan_demo_run(HALLUCINATION_OVERRIDES | overrides).name == plan_demo_run(overrides).name


def test_pretraining_options_without_hallucination_override_default_method(plan_demo_run):
    *_, settings_option = plan_demo_run({"method": "no_hallucination"}).start.build_options()
    assert json.loads(settings_option.removeprefix("--settings="))["hallucination"] is None
