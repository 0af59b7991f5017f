"""The gallery in a browser, together with `salnet fit`, `update` and `predict`."""

import shutil
from pathlib import Path

NEW_CLASS = '=<b>"é",</b>/../007'


def test_corrections_from_gallery_are_predicted_after_update(
    open_gallery, run_salnet, random_timm_weights, demo_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for label in "plain_red", "plain_blue":
        *example_paths, query_path = sorted((demo_directory / "train" / label).iterdir())[:3]
        Path("examples", label).mkdir(parents=True)
        for path in example_paths:
            shutil.copy(path, Path("examples", label))
        shutil.copy(query_path, f"photos/{label}.png")
    shutil.copy(demo_directory / "test/dotted_green/000.png", 'photos/<i>, "new".png')
    expected_labels = {
        'photos/<i>, "new".png': NEW_CLASS,
        "photos/plain_blue.png": "unknown",
        "photos/plain_red.png": "plain_blue",
    }
    predict_arguments = "predict", "--classifier=shop.salnet", "--query=photos", "--out=labels.csv"
    run_salnet("fit", "examples", "--out=shop.salnet", "--model=test_vit", "--size=48")
    run_salnet(*predict_arguments, "--min-score=0")

    gallery = open_gallery("labels.html")
    gallery.move_photo('photos/<i>, "new".png', NEW_CLASS)
    gallery.click_button("photos/plain_blue.png", "Unknown")
    gallery.move_photo("photos/plain_red.png", "plain_blue")
    gallery.page.reload()
    run_salnet("update", "shop.salnet", f"--corrections={gallery.save_corrections(tmp_path)}")
    gallery.page.evaluate("localStorage.clear()")  # The next page must show only predictions.
    run_salnet(*predict_arguments, "--sort-into=sorted")

    gallery = open_gallery("labels.html")
    assert dict(zip(gallery.get_paths(), gallery.get_labels(), strict=True)) == expected_labels
    assert len(list(Path("sorted").glob("*/*.png"))) == 3
    assert Path("sorted/plain_blue/plain_red.png").exists()
