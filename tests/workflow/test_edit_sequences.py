"""After each edit of a seeded random sequence, exactly the stages with changed inputs do work.

The expected stages come from `Project.describe_inputs`, which tracks the edits themselves and uses
none of the workflow's hashes.
"""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from salprep.io.images import write_image
from salprep.runtime.stage_versions import STAGE_VERSIONS

SPLITS = ("train", "val", "test")
CLASS_COUNT = 2  # in each split
IMAGES_PER_CLASS = 3
SETTINGS = {
    "size": 16,
    "way": 2,
    "shots": [1],
    "detectors": {"red": {"function": "plugin:detect"}},
    "detector": "red",
    "method": "custom",
    "methods": {"custom": {"mixing": "intra", "dilated": True}},
    "experiments": {"custom": {"sweep": {}, "axis": "shot"}},
    "recipes": {
        "fast": {
            "pretraining": {"steps": 2, "batch_size": 4, "phases": [{}]},
            "episodic": {"steps": 2, "queries": 1},
            "validation": {"every": 2, "episodes": 2, "queries": 1},
            "test": {"episodes": 4, "queries": 1},
        }
    },
}
# The mask is a small square, so that each of `RADII` gives different dilated masks.
DETECTOR_SOURCE = """
def detect(image):
    mask = 0 * image[..., 0]
    mask[7:9, 7:9] = image[7:9, 7:9, 0] | 128
    return mask
"""
RADII = (0.08, 0.2, 0.3)
# A pattern that matches the output of each stage.
STORE_PATTERNS = {"ingest": "images.h5", "crop": "saliency/red.h5", "dilate": "dilated/red_r2.h5"}
MODEL_PATTERNS = {
    "pretrain": "*_pretraining_*/weights.safetensors",
    "train": "*_1shot_*/weights.safetensors",
    "evaluate": "*_1shot_*/*_seed?.json",
    "table": "results/toy_custom.csv",
}


class Project:
    """A working directory with a small dataset. Each method in `EDIT_NAMES` makes one edit."""

    def __init__(self, workflow, patterns_by_stage, seed, monkeypatch):
        self.workflow = workflow
        self.patterns_by_stage = patterns_by_stage
        self.random = random.Random(seed)
        self.monkeypatch = monkeypatch
        self.radius = RADII[0]
        self.test_seed = 0
        self.image_edit_counts = dict.fromkeys(SPLITS, 0)
        (workflow.directory / "plugin.py").write_text(DETECTOR_SOURCE)
        for split, class_index, image_index in np.ndindex(3, CLASS_COUNT, IMAGES_PER_CLASS):
            path = f"data/toy/{SPLITS[split]}/class{split}{class_index}/{image_index}.png"
            self._write_random_image(workflow.directory / path)

    def touch_files(self):
        for path in self.workflow.directory.glob("*/**/*.*"):
            timestamp = self.random.randrange(10**9)
            os.utime(path, (timestamp, timestamp))

    def copy_project(self):
        directory = self._get_new_directory()
        ignore = shutil.ignore_patterns("*.checkpoint")
        shutil.copytree(
            self.workflow.directory, directory, copy_function=shutil.copyfile, ignore=ignore
        )
        self.workflow.directory = directory

    def move_project(self):
        self.workflow.directory = self.workflow.directory.rename(self._get_new_directory())

    def delete_snakemake_directory(self):
        shutil.rmtree(self.workflow.directory / ".snakemake")

    def change_image(self):
        split = self.random.choice(SPLITS)
        paths = sorted(self.workflow.directory.glob(f"data/toy/{split}/*/*.png"))
        self._write_random_image(self.random.choice(paths))
        self.image_edit_counts[split] += 1

    def change_setting(self):
        if "evaluate" in self.patterns_by_stage and self.random.random() < 0.5:
            self.test_seed += 1
        else:
            self.radius = self.random.choice([radius for radius in RADII if radius != self.radius])

    def raise_stage_version(self):
        stage = self.random.choice(["detect", *self.patterns_by_stage])
        self.monkeypatch.setitem(STAGE_VERSIONS, stage, STAGE_VERSIONS[stage] + 1)

    EDIT_NAMES = (
        "touch_files",
        "copy_project",
        "move_project",
        "delete_snakemake_directory",
        "change_image",
        "change_setting",
        "raise_stage_version",
    )

    def describe_inputs(self):
        """Return the output's identity and the inputs of each stage, by stage name.

        Incrementing a stage's version does not change the content of its output, so the version is
        not among the inputs of later stages.
        """
        train, val, test = self.image_edit_counts.values()
        run_identity = self.radius  # The radii are part of an episodic run's name.
        identities_and_inputs = {
            "ingest": (None, [train, val, test]),
            "crop": (None, [train, val, test, STAGE_VERSIONS["detect"]]),
            "dilate": (None, [train, val, test, self.radius]),
            "pretrain": (None, [train]),
            "train": (run_identity, [train, val]),
            "evaluate": ((run_identity, self.test_seed), [train, val, test]),
            "table": (None, [train, val, test, self.radius, self.test_seed]),
        }
        return {
            (stage, identity): [STAGE_VERSIONS[stage], *inputs]
            for stage, (identity, inputs) in identities_and_inputs.items()
            if stage in self.patterns_by_stage
        }

    def run_workflow(self, workflow):
        """Run `workflow` with this project's settings, and return the rebuilt stages."""
        # fork_server/sitecustomize.py applies this variable in each process of a job.
        self.monkeypatch.setenv("TEST_STAGE_VERSIONS", json.dumps(STAGE_VERSIONS))
        inodes = workflow.read_inodes()
        workflow.run_forked(overrides={"radii": {"r2": self.radius}, "test_seed": self.test_seed})
        paths = list(map(Path, workflow.list_rewritten_results(inodes)))
        return {
            stage
            for stage, pattern in self.patterns_by_stage.items()
            if any(path.match(pattern) for path in paths)
        }

    def _get_new_directory(self):
        return self.workflow.directory.with_name(f"{self.workflow.directory.name}_")

    def _write_random_image(self, path):
        rng = np.random.default_rng(self.random.getrandbits(32))
        write_image(path, rng.integers(256, size=(16, 16, 3), dtype=np.uint8))


@pytest.fixture
def check_edit_sequence(create_runner, tmp_path, monkeypatch):
    """A function that applies every type of edit `repetition_count` times, in a random order."""

    def check_sequence(target, patterns_by_stage, seed, repetition_count):
        (tmp_path / "project").mkdir()
        workflow = create_runner(tmp_path / "project", [target], SETTINGS)
        project = Project(workflow, patterns_by_stage, seed, monkeypatch)
        assert project.run_workflow(workflow) == set(patterns_by_stage)
        built_inputs = project.describe_inputs()

        edit_names = repetition_count * list(Project.EDIT_NAMES)
        project.random.shuffle(edit_names)
        for index, edit_name in enumerate(edit_names):
            getattr(project, edit_name)()
            current_inputs = project.describe_inputs()
            expected_stages = {
                stage
                for (stage, identity), inputs in current_inputs.items()
                if built_inputs.get((stage, identity)) != inputs
            }
            actual_stages = project.run_workflow(workflow)
            if actual_stages & {"pretrain", "train"}:
                # A repeated training run can have a different duration, which later outputs record.
                timed_stages = {"evaluate", "table"} - expected_stages
                actual_stages -= timed_stages
            assert actual_stages == expected_stages, edit_names[: index + 1]
            built_inputs |= current_inputs

        fresh_workflow = workflow.copy_to(tmp_path / "fresh")
        for name in "results", ".snakemake":
            shutil.rmtree(fresh_workflow.directory / name)
        project.run_workflow(fresh_workflow)
        actual, expected = workflow.read_outputs(), fresh_workflow.read_outputs()
        assert len(expected) >= len(patterns_by_stage)
        assert [path for path in expected if actual[path] != expected[path]] == []

    return check_sequence


def test_random_edits_rebuild_a_store_iff_its_inputs_changed(check_edit_sequence):
    check_edit_sequence("results/toy/dilated/red_r2.h5", STORE_PATTERNS, seed=0, repetition_count=1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_edits_rerun_a_stage_iff_its_inputs_changed(check_edit_sequence, seed):
    patterns_by_stage = STORE_PATTERNS | MODEL_PATTERNS
    check_edit_sequence("results/toy_custom.csv", patterns_by_stage, seed, repetition_count=3)
