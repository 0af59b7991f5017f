"""`salnet fit` and `salnet update`."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from salnet import Classifier, InputError
from salnet_train.prediction.classifier_file import read_classifier
from salnet_train.prediction.file_commands import update_classifier_file

CLASSIFIER_PATH = Path("shop.salnet")
# These queries are of the classes barred_pink and chequered_blue, which have 1 and 2 examples.
PINK_PHOTO, BLUE_PHOTO = "query/barred_pink/003.png", "query/chequered_blue/003.png"


def write_corrections(label_by_path, file_name="corrections.csv"):
    """Write a CSV file of corrections, and return its path."""
    lines = ["path,label", *(f"{path},{label}" for path, label in label_by_path.items())]
    Path(file_name).write_text("\n".join(lines))
    return Path(file_name)


def read_training_set():
    return read_classifier(CLASSIFIER_PATH).training_set


def get_labels(output):
    return {row["path"]: row["label"] for row in output.rows}


@pytest.fixture
def run_update(run_fit, run_salnet):
    """A function that runs `salnet update` with `options`, on a newly fitted shop.salnet."""
    run_fit()
    return lambda *options: run_salnet("update", CLASSIFIER_PATH, *options)


@pytest.mark.parametrize("options", [[], ["--unlabelled=query"]], ids=["plain", "unlabelled"])
def test_fitted_file_matches_predict_with_support_even_after_examples_are_deleted(
    run_fit, run_salnet, predict_with_file, options
):
    options = ["--model=test_vit", "--detector=rbd", "--size=48", *options]
    run_salnet("predict", "--support=support", "--query=query", "--out=expected.csv", *options)
    run_fit(*options)
    shutil.rmtree("support")
    run_salnet("clear-cache")

    predict_with_file()

    assert Path("saved.csv").read_text() == Path("expected.csv").read_text()


def test_fit_with_other_suffix_raises_input_error(run_fit):
    with pytest.raises(InputError, match=r"--out must end in \.salnet"):
        run_fit("--out=shop.csv")


def test_fit_and_predict_with_truth_both_report_mislabelled_example(run_fit, predict_with_file):
    shutil.copytree("query", "support", dirs_exist_ok=True)
    Path("support/dotted_cyan/003.png").rename("support/barred_pink/wrong.png")
    expected_line = "  barred_pink/wrong.png resembles 'dotted_cyan'"
    assert expected_line in run_fit()
    assert expected_line in predict_with_file("--truth=query").stdout


def test_update_with_corrections_prints_changes_and_keeps_labels(run_update, predict_with_file):
    labels = {
        PINK_PHOTO: "wren",
        BLUE_PHOTO: "unknown",
        "support/chequered_blue/000.png": "Barred Pink",
    }

    stdout = run_update("--corrections", write_corrections(labels))

    assert stdout.splitlines()[:5] == [
        "Added 1 example to 'barred_pink'.",
        "Removed 1 example from 'chequered_blue'.",
        "Added the new class 'wren', with 1 example.",
        "Added 1 example to 'unknown'.",
        "Wrote shop.salnet, with 5 classes and 11 examples.",
    ]
    actual_labels = get_labels(predict_with_file())
    assert (actual_labels[PINK_PHOTO], actual_labels[BLUE_PHOTO]) == ("wren", "unknown")
    assert "No example was added" in run_update("--corrections=corrections.csv")


def test_update_with_corrections_estimates_accuracy_on_same_examples(run_update, predict_with_file):
    expected_phrase = re.search(r"on \d+ examples\.", predict_with_file().stdout)[0]

    stdout = run_update("--corrections", write_corrections({PINK_PHOTO: "dotted_cyan"}))

    assert f"{expected_phrase} Corrections are not counted" in stdout
    assert f"{expected_phrase} Corrections are not counted" in predict_with_file().stdout


def test_update_with_spreadsheet_file_gives_same_classifier(run_update, run_salnet):
    shutil.copy(CLASSIFIER_PATH, "copy.salnet")
    run_update("--corrections", write_corrections({PINK_PHOTO: "é", BLUE_PHOTO: "dotted_cyan"}))
    content = f'Path;Label\r\n"{PINK_PHOTO}";é\r\n{BLUE_PHOTO};Dotted Cyan \r\n;\r\n'
    Path("spreadsheet.csv").write_text(content, "utf-8-sig")

    run_salnet("update", "copy.salnet", "--corrections=spreadsheet.csv")

    assert Path("copy.salnet").read_bytes() == CLASSIFIER_PATH.read_bytes()


def test_update_matches_added_and_removed_classes_in_any_spelling(run_update):
    shutil.copytree("query/barred_pink", "more/Barred Pink")

    stdout = run_update("--add=more", "--remove=DOTTED-CYAN")

    assert stdout.splitlines()[:2] == [
        "Added 3 examples to 'barred_pink'.",
        "Removed the class 'dotted_cyan', which had 3 examples.",
    ]


def test_update_with_added_directory_keeps_earlier_corrections(run_update, predict_with_file):
    run_update("--corrections", write_corrections({PINK_PHOTO: "dotted_cyan"}))
    run_update("--add=query")
    assert get_labels(predict_with_file())[PINK_PHOTO] == "dotted_cyan"


def test_update_requires_overwrite_to_remove_class_that_has_corrections(run_update):
    run_update("--corrections", write_corrections({PINK_PHOTO: "wren"}))

    with pytest.raises(InputError, match=r"corrections from shop\.salnet: 'wren/003\.png'"):
        run_update("--remove=Wren")

    assert "wren" in read_training_set().classes
    run_update("--remove=Wren", "--overwrite")
    assert "wren" not in read_training_set().classes


@pytest.mark.parametrize(
    ("labels", "options", "expected_message"),
    [
        ({PINK_PHOTO: "wren"}, ["--remove=robin"], "Cannot remove the class 'robin'"),
        ({PINK_PHOTO: "wren", "empty.jpg": "wren"}, [], r"empty\.jpg"),
        ({PINK_PHOTO: "wren", "copy.png": "robin"}, [], "copies of one photo"),
    ],
)
def test_update_with_invalid_input_raises_input_error_and_keeps_file(
    run_update, labels, options, expected_message
):
    Path("empty.jpg").touch()
    shutil.copy(PINK_PHOTO, "copy.png")
    expected_content = CLASSIFIER_PATH.read_bytes()

    with pytest.raises(InputError, match=expected_message):
        run_update("--corrections", write_corrections(labels), *options)

    assert CLASSIFIER_PATH.read_bytes() == expected_content


def test_update_on_full_disk_keeps_file(run_update, limit_file_size):
    expected_content = CLASSIFIER_PATH.read_bytes()
    with limit_file_size(1000), pytest.raises(InputError, match=r"Cannot write shop\.salnet"):
        run_update("--remove=dotted_cyan")
    assert CLASSIFIER_PATH.read_bytes() == expected_content


def test_fit_and_update_with_skip_bad_images_list_unreadable_photos(run_fit, run_salnet):
    Path("support/dotted_cyan/empty.jpg").touch()
    Path("other.jpg").touch()
    corrections_path = write_corrections({PINK_PHOTO: "wren", "other.jpg": "robin"})

    run_fit("--skip-bad-images")
    run_salnet("update", CLASSIFIER_PATH, "--corrections", corrections_path, "--skip-bad-images")

    assert read_training_set().classes[4:] == ["wren"]
    assert "empty.jpg" in Path("shop.skipped.csv").read_text()
    assert "other.jpg" in Path("shop.update.skipped.csv").read_text()


def test_update_through_symbolic_link_changes_target_and_keeps_its_mode(run_fit, run_salnet):
    run_fit()
    CLASSIFIER_PATH.chmod(0o600)
    Path("link.salnet").symlink_to(CLASSIFIER_PATH)

    run_salnet("update", "link.salnet", "--remove=dotted_cyan")

    assert "dotted_cyan" not in read_training_set().classes
    assert CLASSIFIER_PATH.stat().st_mode & 0o777 == 0o600


def test_concurrent_updates_keep_both_changes(run_fit, monkeypatch):
    run_fit()
    barrier, save = threading.Barrier(2, timeout=1), Classifier.save

    def wait_and_save(classifier, path):
        # Without a lock, both threads reach the barrier with the same old file.
        with suppress(threading.BrokenBarrierError):
            barrier.wait()
        save(classifier, path)

    def add_correction(photo_path, label):
        csv_path = write_corrections({photo_path: label}, f"{label}.csv")
        options = {"model": None, "settings": {}, "skip_bad_images": False, "overwrite": False}
        update_classifier_file(CLASSIFIER_PATH, [csv_path], [], [], **options)

    monkeypatch.setattr(Classifier, "save", wait_and_save)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(add_correction, [PINK_PHOTO, BLUE_PHOTO], ["robin", "wren"]))

    assert sorted(read_training_set().classes[4:]) == ["robin", "wren"]


def test_update_of_concurrently_modified_file_raises_and_keeps_other_change(
    run_fit, run_salnet, monkeypatch
):
    run_fit()
    update = Classifier.update

    def update_and_write_without_lock(classifier, *arguments, **options):
        other_classifier = Classifier.load(CLASSIFIER_PATH)
        update(other_classifier, {"wren": [BLUE_PHOTO]})
        other_classifier.save(CLASSIFIER_PATH)
        update(classifier, *arguments, **options)

    monkeypatch.setattr(Classifier, "update", update_and_write_without_lock)
    with pytest.raises(InputError, match="Another process changed"):
        run_salnet("update", CLASSIFIER_PATH, "--remove=barred_pink")

    assert {"barred_pink", "wren"} <= set(read_training_set().classes)


def test_commands_accept_classifier_with_integer_labels(run_fit, run_salnet, predict_with_file):
    examples = {1: [PINK_PHOTO], 2: [BLUE_PHOTO]}
    Classifier(examples, "test_vit", detector="none", size=48).save(CLASSIFIER_PATH)

    run_salnet(
        "update",
        CLASSIFIER_PATH,
        "--corrections",
        write_corrections({"query/dotted_cyan/003.png": 2}),
    )

    assert read_training_set().classes == [1, 2]
    assert get_labels(predict_with_file())["query/dotted_cyan/003.png"] == "2"


def test_python_update_with_csv_file_gives_same_file_as_command(run_update):
    corrections_path = write_corrections({PINK_PHOTO: "wren"})
    classifier = Classifier.load(CLASSIFIER_PATH)
    run_update("--corrections", corrections_path)

    classifier.update(corrections=corrections_path)
    classifier.save("python.salnet")

    assert Path("python.salnet").read_bytes() == CLASSIFIER_PATH.read_bytes()
