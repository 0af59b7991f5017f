"""The rows of `labels.csv`."""

import numpy as np
import pytest

from salnet_train.review.rows import write_results


def test_write_results_rounds_scores_and_escapes_formulas(tmp_path, create_row):
    write_results(tmp_path / "a.csv", [create_row("a.png", "=A1", score=np.float32(0.123456))])
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "path,label,score,runner_up,runner_up_score,none_fits,two_fit,nearest_example",
        "a.png,'=A1,0.1235,wren,0.05,0.05,0.1,'=A1/1.png",
    ]


def test_write_results_with_example_of_other_class_raises_value_error(tmp_path, create_row):
    row = create_row("a.png", "robin")._replace(nearest_example="examples/robin/1.png")
    with pytest.raises(ValueError, match="'robin/<name without a slash>'"):
        write_results(tmp_path / "a.csv", [row])
