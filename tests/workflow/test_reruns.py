"""Each setting reruns the jobs that depend on it, and no others. So does each change to a file."""

import json
import os
import shutil
from collections import Counter
from functools import cache
from typing import Any, NamedTuple, get_args

import h5py
import pytest

from salnet_train.config.workflow import WorkflowConfig
from salprep.detectors import BUNDLED_WEIGHTS_DIRECTORY, DETECTORS
from salprep.detectors.settings import CustomDetectorSettings
from salprep.runtime.settings import merge_settings

pytestmark = pytest.mark.xdist_group("small_workflow")

# The number of jobs of each rule when a stage reruns, including the jobs that depend on it.
NO_JOBS = Counter()
TABLE_JOBS = Counter(experiment=1)
ONE_EVALUATION_JOBS = TABLE_JOBS + Counter(evaluate=1)
EVALUATION_JOBS = TABLE_JOBS + Counter(evaluate=2)
ONE_RUN_JOBS = ONE_EVALUATION_JOBS + Counter(train=1)
EPISODIC_JOBS = EVALUATION_JOBS + Counter(train=2)
PRETRAINING_JOBS = EPISODIC_JOBS + Counter(pretrain=1)
STORE_JOBS = Counter(detect=1, crop=1, dilate=2)
DETECTOR_JOBS = STORE_JOBS + Counter(sheet=1)
WEIGHTS_JOBS = Counter(train_detector=1)
TRAINED_DETECTOR_JOBS = DETECTOR_JOBS + WEIGHTS_JOBS
RADIUS_JOBS = EPISODIC_JOBS + Counter(dilate=3, sheet=1)
OTHER_DATASET_JOBS = EVALUATION_JOBS + STORE_JOBS + Counter(ingest=1)
SHIFT_JOBS = EVALUATION_JOBS + Counter(composite=1, detect=1, crop=1)
IMAGE_VARIANT_JOBS = PRETRAINING_JOBS + STORE_JOBS + Counter(ingest=1)
ALL_JOBS = PRETRAINING_JOBS + Counter(ingest=1, detect=3, crop=3, dilate=6, sheet=1)

# Overrides that some settings need before they have an effect.
RFCN_DIRECTORIES = {"images": "data/mini", "masks": "data/mini"}
TRAIN_MNL = {"detector_training": {"mnl": {"images": "data/mini"}}}
TRAIN_RFCN = {"detector_training": {"rfcn": RFCN_DIRECTORIES}}
DISABLE_MIXING = {"methods": {"custom": {"mixing": "none", "alpha": 0}}}
SWEEP_CUSTOM_METHOD = {"experiments": {"custom": {"sweep": {"method": "custom"}}}}
USE_ONE_PHASE = {"recipes": {"fast": {"pretraining": {"phases": [{}]}}}}

# A new value for each key of a group of settings.
NETWORK_VALUES = {
    "images": "data/other",
    "backbone": "resnet18",
    "size": 96,
    "epochs": 1,
    "batch_size": 4,
    "backbone_rate": 0.5,
    "seed": 1,
}
REFINEMENT_VALUES = {"variance_step": 0, "refinements": 0, "encoder": "x", "encoder_size": 98}
ENCODER_VALUES = {"encoder": "x", "encoder_size": 98, "foreground": 2}
SWEEP_VALUES = {"way": 3, "method": "intra", "alpha": 2, "beta": 1, "tau": 0.5}
OPTIMIZATION_VALUES = {
    "steps": 7,
    "optimiser": "adam",
    "rate": 1,
    "halve_every": 2,
    "clip": 1,
    "weight_decay": 0,
}
EPISODIC_VALUES = {
    "queries": 2,
    "loss": "squared_error",
    "femn_rate": 1,
    "pool_each_pair": False,
    "mirrors": False,
}
METHOD_VALUES = {
    "mixing": "intra",
    "alpha": 2,
    "tau": 0.5,
    "beta": 1,
    "dilated": False,
    "score_each_pair": True,
}
HALLUCINATION_VALUES = {"fraction": 0.2, "foreground_weight": 0.9, "alpha": 2}
PHASE_LISTS = [{"until": 0.5}, {}], [{"scale": 0.9}], [{"crop": 0.5}]


class RerunCase(NamedTuple):
    """Setting `key_path` to `value` adds `expected_jobs` to the jobs of `base_overrides`."""

    key_path: str
    value: Any
    expected_jobs: Counter
    base_overrides: dict | None = None

    def build_overrides(self):
        """Return `base_overrides` with `value` nested at the dotted `key_path`."""
        overrides = self.value
        for key in reversed(self.key_path.split(".")):
            overrides = {key: overrides}
        return merge_settings(self.base_overrides or {}, overrides)


def create_cases(parent_path, values, expected_jobs, base_overrides=None):
    """Return one `RerunCase` for each item of `values`, whose keys are under `parent_path`."""
    return [
        RerunCase(f"{parent_path}.{key}", value, expected_jobs, base_overrides)
        for key, value in values.items()
    ]


CASES = [
    RerunCase("data_dir", "data_copy", NO_JOBS),
    RerunCase("gpu", False, NO_JOBS),
    RerunCase("size", 24, ALL_JOBS),
    RerunCase("framing", "object", ALL_JOBS),
    RerunCase("skip_bad_images", True, ALL_JOBS),
    RerunCase("detectors.rbd.superpixels", 100, DETECTOR_JOBS + PRETRAINING_JOBS),
    RerunCase("detectors.mnl.weights", "changed.safetensors", DETECTOR_JOBS),
    RerunCase("detectors.mnl.weights", str(BUNDLED_WEIGHTS_DIRECTORY / "mnl.safetensors"), NO_JOBS),
    RerunCase("detectors.rfcn.weights", "changed.safetensors", DETECTOR_JOBS),
    RerunCase("detectors.custom.maps", "data/mini", DETECTOR_JOBS),
    RerunCase("detectors.custom.function", "plugin:function", DETECTOR_JOBS),
    RerunCase("detector_training.mnl.images", "data/mini", TRAINED_DETECTOR_JOBS),
    RerunCase("detector_training.rfcn", RFCN_DIRECTORIES, TRAINED_DETECTOR_JOBS),
    *create_cases("detector_training.mnl", NETWORK_VALUES, WEIGHTS_JOBS, TRAIN_MNL),
    *create_cases("detector_training.mnl", REFINEMENT_VALUES, WEIGHTS_JOBS, TRAIN_MNL),
    *create_cases(
        "detector_training.rfcn",
        NETWORK_VALUES | {"masks": "data/other", "passes": 1},
        WEIGHTS_JOBS,
        TRAIN_RFCN,
    ),
    *create_cases("radii", {"r1": 0.01, "r2": 0.2}, RADIUS_JOBS),
    RerunCase("detector", "mnl", PRETRAINING_JOBS),
    RerunCase("object_detector", "mnl", NO_JOBS),
    RerunCase("object_detector", "mnl", PRETRAINING_JOBS, {"framing": "object"}),
    RerunCase("method", "intra", EPISODIC_JOBS),
    RerunCase("method", "protonet", PRETRAINING_JOBS),
    # These two methods differ only in their heads, so they share a pre-training.
    RerunCase("method", "cosine", EPISODIC_JOBS, {"method": "protonet"}),
    RerunCase("way", 3, EPISODIC_JOBS),
    RerunCase("shots", [1, 2, 3], ONE_RUN_JOBS),
    RerunCase("shots", [1], TABLE_JOBS),
    # The recipe `smoke` has no pre-training, so each run also needs an episodic teacher.
    RerunCase("recipe", "smoke", EVALUATION_JOBS + Counter(train=4)),
    RerunCase("protocol", "batch_statistics", EVALUATION_JOBS),
    RerunCase("protocol", "trainval", PRETRAINING_JOBS),
    RerunCase("part", "p2", NO_JOBS),  # It applies only to Open MIC.
    RerunCase("seeds", [0, 1], PRETRAINING_JOBS),
    RerunCase("pretraining_seed", 0, NO_JOBS),
    RerunCase("pretraining_seed", 1, PRETRAINING_JOBS),
    RerunCase("split", "val", EVALUATION_JOBS),
    RerunCase("test_on", "other", OTHER_DATASET_JOBS),
    RerunCase("test_way", 3, EVALUATION_JOBS),
    RerunCase("test_shot", 1, ONE_EVALUATION_JOBS),
    RerunCase("query_backgrounds", "shifted", SHIFT_JOBS),
    RerunCase("test_seed", 1, EVALUATION_JOBS),
    *create_cases("methods.custom", METHOD_VALUES, EPISODIC_JOBS),
    RerunCase("methods.custom.teacher", "no_segmentation", PRETRAINING_JOBS),
    RerunCase("methods.custom.backbone", "plugin:Backbone", PRETRAINING_JOBS),
    RerunCase("methods.custom.pooling", "sosn", PRETRAINING_JOBS),
    RerunCase("methods.custom.head", "protonet", EPISODIC_JOBS),
    RerunCase("methods.custom.shared_encoder", True, PRETRAINING_JOBS),
    RerunCase("methods.custom.function", "plugin:function", EPISODIC_JOBS, DISABLE_MIXING),
    RerunCase(
        "methods.sosn.network", "relation_net", PRETRAINING_JOBS, {"method": "sosn", "size": 48}
    ),
    *create_cases("methods.dinov2", ENCODER_VALUES, EPISODIC_JOBS, {"method": "dinov2"}),
    RerunCase("methods.intra.beta", 1, NO_JOBS),
    *create_cases(
        "recipes.fast.pretraining", OPTIMIZATION_VALUES | {"batch_size": 8}, PRETRAINING_JOBS
    ),
    *create_cases("recipes.fast.pretraining", {"phases": [{}]}, PRETRAINING_JOBS),
    *create_cases("recipes.fast.pretraining_hallucination", HALLUCINATION_VALUES, PRETRAINING_JOBS),
    *create_cases("recipes.fast.episodic", OPTIMIZATION_VALUES | EPISODIC_VALUES, EPISODIC_JOBS),
    RerunCase("recipes.fast.continued_steps", 3, ONE_RUN_JOBS),
    *create_cases(
        "recipes.fast.validation", {"every": 2, "episodes": 3, "queries": 2}, EPISODIC_JOBS
    ),
    *create_cases("recipes.fast.test", {"episodes": 3, "queries": 1}, EVALUATION_JOBS),
    RerunCase("recipes.fast.methods", {"custom": {"tau": 0.5}}, EPISODIC_JOBS),
    RerunCase("recipes.paper.episodic.steps", 7, NO_JOBS),
    *create_cases("experiments.custom.sweep", SWEEP_VALUES, EPISODIC_JOBS),
    RerunCase("experiments.custom.sweep.test_on", "other", OTHER_DATASET_JOBS),
    RerunCase("experiments.custom.sweep.backbone", "conv4", NO_JOBS),
    RerunCase("experiments.custom.sweep.backbone", "resnet12", PRETRAINING_JOBS),
    RerunCase("experiments.custom.sweep.part", "p2", NO_JOBS),
    RerunCase("experiments.custom.sweep.test_way", [2, 3], EVALUATION_JOBS),
    RerunCase("experiments.custom.sweep.shot", [1, 3], ONE_RUN_JOBS),
    RerunCase("experiments.custom.sweep.test_shot", 2, ONE_EVALUATION_JOBS),
    RerunCase("experiments.custom.sweep.size", [20, 24], IMAGE_VARIANT_JOBS),
    RerunCase("experiments.custom.sweep.framing", ["whole", "object"], IMAGE_VARIANT_JOBS),
    RerunCase("experiments.custom.sweep.query_backgrounds", ["original", "shifted"], SHIFT_JOBS),
    RerunCase("experiments.custom.sweep.detector", ["rbd", "rfcn"], PRETRAINING_JOBS),
    RerunCase("experiments.custom.axis", "method", TABLE_JOBS),
    RerunCase("experiments.custom.paper_table", 1, TABLE_JOBS),
    RerunCase("experiments.custom.baseline", "custom", TABLE_JOBS, SWEEP_CUSTOM_METHOD),
    RerunCase("experiments.methods.axis", "shot", NO_JOBS),
    RerunCase("datasets", {"mini": {"way": 3}}, EPISODIC_JOBS),
    RerunCase("datasets", {"other": {"way": 3}}, NO_JOBS),
    *(
        RerunCase("recipes.fast.pretraining.phases", phases, PRETRAINING_JOBS, USE_ONE_PHASE)
        for phases in PHASE_LISTS
    ),
]


def collect_key_paths(annotation, parent_path):
    """Return the key path of each setting in `annotation`, omitting the names of dict entries."""
    for candidate in (annotation, *get_args(annotation)):
        if fields := getattr(candidate, "model_fields", None):
            key_paths = set()
            for key, field in fields.items():
                key_paths |= collect_key_paths(field.annotation, (*parent_path, key))
            return key_paths
    return {parent_path}


def test_cases_cover_every_setting_of_schema():
    schema_paths = collect_key_paths(WorkflowConfig, ()) - {("detectors",)}
    schema_paths |= collect_key_paths(CustomDetectorSettings, ("detectors", "custom"))
    for name, spec in DETECTORS.items():
        schema_paths |= collect_key_paths(spec.settings_schema, ("detectors", name))
    covered_paths = {
        ("recipes", "pretraining", "phases", key) for phases in PHASE_LISTS for key in phases[0]
    }
    for case in CASES:
        keys = case.key_path.split(".")
        if keys[0] in ("methods", "recipes", "experiments"):
            del keys[1]  # This is the entry's name, which the schema does not define.
        covered_paths.add(tuple(keys))
    assert len(schema_paths) > 90
    assert schema_paths - covered_paths == set()


@pytest.fixture(scope="module")
def list_jobs(completed_workflow, tmp_path_factory):
    """A function that returns the jobs of a dry run with `overrides` in a completed workflow."""
    workflow = completed_workflow.copy_to(tmp_path_factory.mktemp("reruns") / "copy")
    shutil.copytree(workflow.directory / "data", workflow.directory / "data_copy")
    (workflow.directory / "changed.safetensors").write_text("weights")
    (workflow.directory / "plugin.py").write_text("def function(): ...\nclass Backbone: ...")
    assert workflow.count_planned_jobs() == NO_JOBS

    @cache  # Many cases share their base overrides.
    def list_jobs_for_json(overrides_json):
        return workflow.list_planned_jobs(overrides=json.loads(overrides_json))

    return lambda overrides: list_jobs_for_json(json.dumps(overrides))


@pytest.mark.parametrize("case", CASES, ids=[case.key_path for case in CASES])
def test_changed_setting_reruns_only_dependent_jobs(list_jobs, case):
    base_jobs = list_jobs(case.base_overrides) if case.base_overrides else {}
    # The table's path is the same under all settings, so its job always counts as added.
    added_jobs = Counter(
        rule_name
        for output_path, rule_name in list_jobs(case.build_overrides()).items()
        if output_path not in base_jobs or rule_name == "experiment"
    )
    assert added_jobs == case.expected_jobs


def restore_timestamps(path, file_status):
    os.utime(path, ns=(file_status.st_atime_ns, file_status.st_mtime_ns))


def replace_preserving_timestamps(path):
    file_status = path.stat()
    shutil.copy(path.with_name("001.png"), path)
    restore_timestamps(path, file_status)


IMAGE_EDITS = {
    "add": lambda path: shutil.copy(path, path.with_name("new.png")),
    "remove": lambda path: path.unlink(),
    "rename": lambda path: path.rename(path.with_name("new.png")),
    "move_to_other_class": lambda path: path.rename(path.parents[1] / "barred_red/new.png"),
    "replace": lambda path: path.write_bytes(path.read_bytes()[::-1]),
    "replace_preserving_timestamps": replace_preserving_timestamps,
}


@pytest.mark.parametrize("edit_image", IMAGE_EDITS.values(), ids=IMAGE_EDITS)
def test_edited_image_reruns_only_its_dataset_with_or_without_metadata(workflow_copy, edit_image):
    edit_image(workflow_copy.directory / "data/other/train/plain_red/000.png")
    assert workflow_copy.count_planned_jobs() == NO_JOBS
    edit_image(workflow_copy.directory / "data/mini/train/plain_red/000.png")
    assert workflow_copy.count_planned_jobs() == ALL_JOBS
    shutil.rmtree(workflow_copy.directory / ".snakemake")
    assert workflow_copy.count_planned_jobs() == ALL_JOBS


@pytest.mark.parametrize(
    ("overrides", "expected_jobs"),
    [
        ({}, NO_JOBS),
        ({"size": 24}, ALL_JOBS),
        ({"detectors": {"rbd": {"superpixels": 100}}}, DETECTOR_JOBS + PRETRAINING_JOBS),
        (TRAIN_MNL, TRAINED_DETECTOR_JOBS),
        ({"radii": {"r2": 0.2}}, RADIUS_JOBS),
        ({"way": 3}, EPISODIC_JOBS),
    ],
)
def test_changed_setting_without_metadata_reruns_only_dependent_jobs(
    workflow_copy, overrides, expected_jobs
):
    shutil.rmtree(workflow_copy.directory / ".snakemake")
    assert workflow_copy.count_planned_jobs(overrides=overrides) == expected_jobs


def test_truncated_store_is_reported_and_rebuilt_without_retraining(
    workflow_copy, completed_workflow
):
    os.truncate(workflow_copy.directory / "results/mini/saliency/rbd.h5", 5000)
    workflow_copy.delete_results("*.checkpoint")
    inodes = workflow_copy.read_inodes()
    output = workflow_copy.run()
    assert "rbd.h5 has changed since it was built" in output
    assert "Traceback" not in output
    # The store is rebuilt with the same content, so no later output is rewritten.
    backup_path, store_path = workflow_copy.list_rewritten_results(inodes)
    assert backup_path.startswith("results/mini/saliency/rbd.backup-")
    expected_bytes = (completed_workflow.directory / store_path).read_bytes()
    assert (workflow_copy.directory / store_path).read_bytes() == expected_bytes


def test_store_is_still_stale_after_its_rerun_fails(workflow_copy):
    workflow_copy.targets = ["results/mini/saliency/custom.h5"]
    overrides = {"detectors": {"custom": {"function": "plugin:detect"}}}
    module_path = workflow_copy.directory / "plugin.py"
    module_path.write_text("def detect(image): return image[..., 0]")
    workflow_copy.run_forked(overrides=overrides)
    module_path.write_text("def detect(image): raise OSError(28, 'full')")
    assert "No space left" in workflow_copy.run(overrides=overrides, expect_success=False)
    assert workflow_copy.count_planned_jobs(overrides=overrides) == Counter(detect=1, crop=1)


@pytest.mark.parametrize(
    ("store_name", "expected_jobs"),
    [
        ("images.h5", ALL_JOBS),
        ("saliency/rbd.h5", PRETRAINING_JOBS + DETECTOR_JOBS),
    ],
)
def test_modified_store_with_same_timestamp_is_rebuilt_with_dependent_jobs(
    workflow_copy, store_name, expected_jobs
):
    path = workflow_copy.directory / "results/mini" / store_name
    file_status = path.stat()
    with h5py.File(path, "r+") as store:
        store.attrs["fingerprint"] = "another fingerprint"
    restore_timestamps(path, file_status)
    assert workflow_copy.count_planned_jobs() == expected_jobs
