"""Matching typed labels to class names."""

import pytest

from salnet_train.review.label_matching import LabelMatcher
from salprep.errors import InputError


@pytest.mark.parametrize(
    ("label", "class_names", "expected"),
    [
        ("Blue Tit", ["blue_tit"], "blue_tit"),
        ("cafe\u0301", ["Caf\u00e9"], "Caf\u00e9"),
        ("TRUE", ["true"], "true"),
        ("Unknown", ["robin"], "unknown"),
        ("apple", ["Apple", "apple"], "apple"),
        ("A-", ["A"], "A-"),
        ("-1", ["1"], "-1"),
        ("7", ["007"], "007"),
        ("1", ["1.0"], "1.0"),
        ("1,5", ["1.50"], "1.50"),
        ("1.00E+03", ["1e3"], "1e3"),
        ("7.31087E+12", ["7310865004703", "5000112637922"], "7310865004703"),
        ("007", ["007", "7"], "007"),
        ("'7", ["007", "7"], "7"),
        ("'008", ["007"], "008"),
    ],
)
def test_match_label_returns_class_name(label, class_names, expected):
    assert LabelMatcher(class_names).match_label(label, "line 2") == expected


@pytest.mark.parametrize(
    ("label", "class_names", "message"),
    [
        ("7", ["007", "7"], "matches several classes"),
        ("APPLE", ["Apple", "apple"], "matches several classes"),
        ("7.31087E+12", ["7310865004703", "7310865004710"], "matches several classes"),
        ("7.31087E+12", ["robin"], "converted by a spreadsheet"),
        ("02-Jan", ["1-2"], "converted by a spreadsheet"),
        ("1/5/2024", ["2024-01-05"], "converted by a spreadsheet"),
        ("#NAME?", ["=A1"], "converted by a spreadsheet"),
    ],
)
def test_match_label_with_ambiguous_label_raises_input_error(label, class_names, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        LabelMatcher(class_names).match_label(label, "line 2")


def test_match_label_with_two_spellings_of_new_class_returns_first_spelling():
    matcher = LabelMatcher(["robin"])
    assert [matcher.match_label(label, "") for label in ("Kiwi", "kiwi")] == ["Kiwi", "Kiwi"]
