"""`salnet predict`: its CSV file, its summary and its errors."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from salprep.errors import InputError


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_predict_writes_two_best_classes_of_every_photo(run_predict):
    rows = run_predict("--min-score=0").rows

    assert list(rows[0]) == [
        *("path", "label", "score", "runner_up", "runner_up_score"),
        *("none_fits", "two_fit", "nearest_example"),
    ]
    assert len(rows) == 12
    correct_count = sum(row["label"] == Path(row["path"]).parent.name for row in rows)
    assert correct_count >= 7  # Random labels would give 3.
    for row in rows:
        assert row["label"] != row["runner_up"]
        assert 0 <= float(row["runner_up_score"]) <= float(row["score"]) <= 1
        assert Path(row["nearest_example"]).parent.name == row["label"]


def test_predict_prints_accuracy_estimate(run_predict):
    assert re.search(r"Estimated accuracy: [\d.]+%, .* on \d examples", run_predict().stdout)


def test_predict_below_min_score_writes_unknown_with_best_class_as_runner_up(run_predict):
    expected_rows = run_predict("--min-score=0").rows
    min_score = sorted(float(row["score"]) for row in expected_rows)[5]
    for row in expected_rows:
        if float(row["score"]) < min_score:
            row.update(label="unknown", runner_up=row["label"], runner_up_score=row["score"])

    assert run_predict(f"--min-score={min_score}").rows == expected_rows


@pytest.mark.parametrize("directory_name", ["unknown", "Unknown", "UNKNOWN"])
def test_predict_maps_directory_named_unknown_in_any_letter_case_to_unknown_label(
    run_predict, project_directory, directory_name
):
    class_directory = max((project_directory / "support").iterdir())
    class_directory.rename(class_directory.with_name(directory_name))

    rows = run_predict().rows

    assert {row["label"] for row in rows if row["label"].lower() == "unknown"} == {"unknown"}


def test_predict_with_trained_run_and_unlabelled_photos_raises_input_error(
    run_predict, project_directory
):
    with pytest.raises(InputError, match="cannot learn from unlabelled photos"):
        run_predict(f"--unlabelled={project_directory / 'query'}")


def test_predict_with_special_characters_in_class_name_preserves_name(
    run_predict, project_directory
):
    class_name = 'é, "<b>"'
    support_directory = project_directory / "support"
    max(support_directory.iterdir()).rename(support_directory / class_name)

    assert class_name in {row["label"] for row in run_predict().rows}


def test_predict_with_formula_as_class_name_escapes_label(run_predict, project_directory):
    class_directories = sorted((project_directory / "support").iterdir())
    for prefix, directory in zip("=+-@", class_directories, strict=True):
        directory.rename(directory.with_name(f"{prefix}SUM(1)"))

    assert {row["label"][0] for row in run_predict("--min-score=0").rows} == {"'"}


def test_predict_with_hidden_file_in_support_directory_ignores_it(run_predict, project_directory):
    (project_directory / "support/.DS_Store").touch()
    assert len(run_predict().rows) == 12


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--model=dino2", "dino2 has no run.json.* not a timm model, or one of dinov2"),
        ("--size=64", "size=64 is not supported for a trained run"),
    ],
)
def test_predict_with_invalid_option_raises_input_error_and_writes_nothing(
    run_predict, project_directory, option, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        run_predict(option)
    assert list_file_names(project_directory) == ["query", "support"]


def test_predict_with_empty_class_raises_input_error_and_writes_nothing(
    run_predict, project_directory
):
    (project_directory / "support/wren").mkdir()
    with pytest.raises(InputError, match="These classes have no examples: wren"):
        run_predict()
    assert list_file_names(project_directory) == ["query", "support"]


@pytest.mark.parametrize(
    ("relative_paths", "expected_message"),
    [
        (["query/a.jpg", "query/z.jpg"], r"(?s)2 of 23.*a\.jpg.*z\.jpg"),
        (["support/dotted_cyan/z.png", "query/a.jpg"], r"(?s)2 of 23.*z\.png.*a\.jpg"),
        (["support/a.png"], r"a\.png is not in a class directory"),
    ],
    ids=["unreadable_queries", "unreadable_example_and_query", "example_without_class"],
)
def test_predict_with_invalid_files_reports_them_all_and_writes_nothing(
    run_predict, project_directory, relative_paths, expected_message
):
    for relative_path in relative_paths:
        (project_directory / relative_path).touch()
    with pytest.raises(InputError, match=expected_message):
        run_predict()
    assert list_file_names(project_directory) == ["query", "support"]


def test_predict_with_skip_bad_images_lists_unreadable_files_and_gives_same_output(
    run_predict, project_directory
):
    expected_output = run_predict()
    unreadable_paths = [
        project_directory / "support/dotted_cyan/z.png",
        project_directory / "query/a.jpg",
    ]
    for path in unreadable_paths:
        path.touch()

    assert run_predict("--skip-bad-images") == expected_output

    report_lines = (project_directory / "labels.skipped.csv").read_text().splitlines()
    assert [Path(row["path"]) for row in csv.DictReader(report_lines)] == unreadable_paths


def test_predict_offline_without_cached_encoder_suggests_bundled_model(project_directory):
    # The Hugging Face library reads these variables on import, so this needs a subprocess.
    variables = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(project_directory / "empty_cache")}
    arguments = ["predict", "--support=support", "--query=query", "--out=labels.csv"]

    result = subprocess.run(
        [sys.executable, "-m", "salnet_train", *arguments],
        cwd=project_directory,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 1
    assert "--model mini" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ([], "either --support or --classifier, but got neither"),
        (["--classifier=a.salnet", "--support=support"], "but got both"),
        (["--classifier=a.salnet", "--detector=rbd"], "--detector cannot be combined"),
        (["--classifier=a.salnet", "--size=48"], "--size cannot be combined"),
        (["--classifier=a.salnet", "--unlabelled=query"], "--unlabelled cannot be combined"),
    ],
)
def test_predict_with_conflicting_options_raises_input_error(run_salnet, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_salnet("predict", "--query=query", "--out=labels.csv", *options)


@pytest.mark.parametrize(
    ("file_name", "scale"), [("copy.png", 1), ("copy.jpg", 1), ("copy.jpg", 3)]
)
def test_predict_with_truth_excludes_copies_of_examples(
    run_fit, predict_with_file, file_name, scale
):
    run_fit()
    example = Image.open("support/dotted_cyan/000.png")
    ImageOps.scale(example, scale).save(f"query/dotted_cyan/{file_name}")

    output = predict_with_file("--truth=query")

    correct_count = sum(row["label"] == Path(row["path"]).parent.name for row in output.rows)
    assert "excludes 1 photo that the classifier has among its examples" in output.stdout
    assert re.search(rf"Accuracy: [\d.]+% \({correct_count - 1} of 12\)", output.stdout)


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [("--sort-into=query/sorted", "overlaps the input"), ("--truth=support", "labels none")],
)
def test_predict_with_invalid_review_option_raises_input_error_before_encoding(
    run_predict, project_directory, cache_directory, monkeypatch, option, expected_message
):
    monkeypatch.chdir(project_directory)
    with pytest.raises(InputError, match=expected_message):
        run_predict(option)
    assert not cache_directory.exists()


def test_predict_with_failing_gallery_writes_every_label(run_fit, predict_with_file, monkeypatch):
    run_fit()
    monkeypatch.setattr("salnet_train.review.gallery.MAX_EMBEDDED_PHOTOS", 1)
    Path("saved_files").touch()  # This file prevents the creation of the thumbnail directory.

    with pytest.raises(InputError, match=r"to saved\.csv, but could not write the gallery"):
        predict_with_file("--sort-into=sorted")

    assert len(Path("saved.csv").read_text().splitlines()) == 13
    assert len(list(Path("sorted").glob("*/*.png"))) == 12
