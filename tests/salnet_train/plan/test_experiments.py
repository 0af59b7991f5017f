"""The sweeps of experiments, from the plan to the rows of their tables."""

import re
import shutil
from operator import itemgetter
from pathlib import Path

import pytest

from salnet_train.plan import Plan, create_detector_comparison
from salprep.errors import InputError

DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"


def select_columns(rows, *column_names):
    return list(map(itemgetter(*column_names), rows))


def list_table_inputs(overrides, dataset_name, experiment_name):
    plan = Plan(overrides, Path())
    dataset = plan.get_dataset(dataset_name)
    return plan.list_table_inputs(dataset, dataset.get_experiment(experiment_name))


def test_shots_experiment_lists_each_method_with_its_paper_accuracy_and_baseline(run_experiment):
    rows = run_experiment("mini", "shots", {"shot": 2}, size=48, way=5)
    assert select_columns(rows, "method", "detector", "teacher", "paper")[::2] == [
        ("relation_net", "none", "", "56.7"),
        ("no_segmentation", "none", "", "60.9"),
        ("intra_plain", "rbd", "", "63.1"),
        ("inter_plain", "rbd", "", "58.9"),
        ("inter_hsp", "rbd", "no_hallucination", "63.0"),
    ]
    (baseline_row,) = (row for row in rows if row["method"] == "no_hallucination")
    assert select_columns(rows, "baseline").count(baseline_row["run"]) == 9


@pytest.mark.parametrize(
    ("experiment_name", "sweep", "column_name", "expected_values", "expected_run_count"),
    [
        ("dilation", {}, "radii", ["", "0.04 0.08"], 2),
        ("ways", {"test_way": [2, 8], "shot": 1, "method": "inter"}, "way", ["2", "8"], 1),
        ("beta", {"shot": 2, "beta": [0, 0.5]}, "teacher", ["", "no_hallucination"], 2),
        ("alpha", {"alpha": [0, 5]}, "alpha", ["0.0", "5.0"], 2),
        ("sizes", {"size": [16, 24]}, "size", ["16", "24"], 2),
    ],
)
def test_sweep_gives_one_row_per_value(
    run_experiment, experiment_name, sweep, column_name, expected_values, expected_run_count
):
    rows = run_experiment("mini", experiment_name, sweep)
    assert select_columns(rows, column_name) == expected_values
    assert len(set(select_columns(rows, "run"))) == expected_run_count


def test_dilation_experiment_with_pretraining_hallucination_reports_recipe_change(run_experiment):
    pretraining = {"steps": 2, "batch_size": 4, "optimiser": "muon", "rate": 0.02}
    recipe = {"pretraining": pretraining, "pretraining_hallucination": {}}
    rows = run_experiment("mini", "dilation", recipes={"smoke": recipe})
    assert ["pretraining_hallucination={" in row["recipe_changes"] for row in rows] == [True, True]
    assert len(list(Path("results/runs").glob("*_pretraining_*"))) == 2


def test_backbone_sweep_records_backbone_of_each_row(run_experiment):
    rows = run_experiment("mini", "backbones", {"method": "cosine"})
    assert select_columns(rows, "backbone") == ["conv4", "resnet12"]


def test_backbones_experiment_reuses_default_runs_only_for_conv4(data_directory):
    paths = list_table_inputs({}, "demo", "backbones")
    default_paths = list_table_inputs({}, "demo", "methods")
    # The rows are protonet, cosine and inter with conv4, and then with resnet12.
    assert [path in default_paths for path in paths] == [False, False, True, False, False, False]


def test_runs_with_same_pretraining_seed_share_one_pretraining_run_per_architecture(run_experiment):
    recipe = {
        "pretraining": {"steps": 1, "batch_size": 4, "optimiser": "adam", "rate": 0.001},
        "episodic": {"mirrors": True},
    }
    rows = run_experiment(
        "mini",
        "methods",
        {"method": ["relation_net", "no_hallucination", "inter"]},
        size=46,
        seeds=[3, 4],
        pretraining_seed=0,
        methods={"inter": {"teacher": "no_segmentation"}},
        recipes={"smoke": recipe},
    )
    assert select_columns(rows, "seed", "trainings", "pretraining_seed") == [("3 4", "2", "0")] * 3
    assert rows[2]["teacher"] == "no_segmentation"
    pretraining_directories = Path().glob("results/runs/*_pretraining_*")
    detectors = [directory.name.split("_")[1] for directory in pretraining_directories]
    assert sorted(detectors) == ["none", "none", "rbd"]


@pytest.mark.parametrize("method", ["relation_net", "sosn"])
def test_baseline_is_pretrained_with_matching_network_and_no_detector(data_directory, method):
    plan = Plan({"method": method}, Path())
    experiment = create_detector_comparison("rbd")
    (evaluation,) = plan.register_experiment(plan.get_dataset("demo"), experiment)
    pretraining = evaluation.run.start
    assert pretraining.resolved_settings["architecture"]["network"] == method
    assert pretraining.stores.main_path == "results/demo/images.h5"


def test_transfer_experiment_evaluates_on_other_dataset_way_and_shot(
    run_experiment, data_directory, demo_directory
):
    shutil.copytree(demo_directory, data_directory / "other")
    shutil.rmtree(data_directory / "other/test/striped_red")
    sweep = {"way": 2, "shot": 1, "method": "inter"}
    rows = run_experiment("mini", "transfer", sweep, test_way=3, test_shot=2)
    training_columns = select_columns(rows, "train_dataset", "train_way", "train_shot")
    assert training_columns == [("mini", "2", "1")] * 2
    test_columns = select_columns(rows, "dataset", "way", "shot")
    assert test_columns == [("mini", "3", "2"), ("other", "3", "2")]


def test_experiment_with_cub_as_test_dataset_evaluates_on_cub(
    run_experiment, data_directory, demo_directory
):
    root = data_directory / "cub/CUB_200_2011"
    for number, class_directory in enumerate(sorted(demo_directory.glob("test/*"))[:7], 1):
        shutil.copytree(class_directory, root / f"images/00{number}.Bird")
    image_paths = [path.relative_to(root / "images") for path in root.glob("images/*/[!.]*")]
    index_lines = [f"{image_id} {path}\n" for image_id, path in enumerate(image_paths, 1)]
    (root / "images.txt").write_text("".join(index_lines))
    (row,) = run_experiment("mini", "methods", {"method": "sosn"}, test_on="cub")
    assert select_columns([row], "train_dataset", "dataset", "form") == [("mini", "cub", "cub")]


def test_evaluation_on_other_dataset_uses_evaluated_dataset_query_count(
    data_directory, demo_directory
):
    (data_directory / "other").symlink_to(demo_directory)
    overrides = {
        "test_on": "other",
        "shots": 1,
        "recipes": {"fast": {"test": {"queries": 1000}, "validation": {"queries": 1}}},
        "datasets": {"other": {"recipes": {"fast": {"test": {"queries": 2}}}}},
    }
    paths = list_table_inputs(overrides, "mini", "dilation")
    assert [Path(path).name for path in paths] == [
        "other_test_5way_1shot_2000x2_inductive_seed0.json"
    ] * 2


def test_untrainable_method_with_several_seeds_is_evaluated_once(data_directory):
    method_count = 2
    assert len(list_table_inputs({"seeds": [0, 1, 2]}, "demo", "encoders")) == method_count


def test_documented_custom_method_is_added_to_table_and_reruns_after_edit(
    run_experiment, run_salnet
):
    page = (DOCS_DIRECTORY / "experiments.md").read_text()
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    Path("blending.py").write_text(source)
    sweep = {"method": ["no_hallucination", "own"]}
    methods = {"custom": {"function": "blending:hallucinate", "beta": 0.1}}
    baseline_row, custom_row = run_experiment("mini", "methods", sweep, methods=methods, shots=2)
    assert custom_row["method"] == "custom"
    assert custom_row["baseline"] == baseline_row["run"]

    Path("blending.py").write_text(source + "# edited\n")
    new_rows = run_experiment("mini", "methods", sweep, methods=methods, shots=2)
    assert new_rows[0]["run"] == baseline_row["run"]
    assert new_rows[1]["run"] != custom_row["run"]
    old_run_directory = f"results/runs/{custom_row['run']}"
    with pytest.raises(InputError, match="changed since"):
        run_salnet(
            "evaluate",
            old_run_directory,
            "results/mini/saliency/rbd.h5",
            "unused.json",
            "--queries=1",
        )


def test_custom_method_returning_wrong_shape_raises_error_with_expected_shape(run_experiment):
    source = "def hallucinate(mix, foregrounds, backgrounds): return foregrounds[0]"
    Path("wrong_shape.py").write_text(source)
    methods = {"custom": {"function": "wrong_shape:hallucinate"}}
    expected_message = r"wrong_shape:hallucinate must return a tensor of shape \[2, n, "
    with pytest.raises(InputError, match=expected_message):
        run_experiment("mini", "methods", {"method": "own"}, methods=methods)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        (
            {"way": 100, "shots": 5, "experiments": {"methods": {"sweep": {"method": "inter"}}}},
            "250,000 hallucinated pairs in an episode, but the limit",
        ),
        ({"way": 400, "method": "sosn"}, "160,000 query-class pairs in an episode"),
        ({"test_shot": 10**6}, "5,000,005 images in an episode"),
        ({"recipes": {"smoke": {"test": {"episodes": 10**9}}}}, "limit is 100,000,000"),
        ({"size": 10**4}, "less than or equal to 2048"),
        ({"protocol": "authors", "split": "val"}, "trains on split=val"),
        ({"size": 32}, "`size` of at least 46 for the method relation_net, but got 32"),
        ({"test_on": "mini", "test_way": 10}, "In the dataset mini: 10-way"),
        ({"test_on": "maxi"}, "test_on is maxi"),
        ({"experiments": {"methods": {"sweep": {"method": "own"}}}}, "no method has a `function`"),
    ],
)
def test_planning_infeasible_experiment_raises_input_error(
    data_directory, overrides, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        list_table_inputs({"recipe": "smoke"} | overrides, "demo", "methods")
