"""Matching of typed labels to class names, including labels that a spreadsheet has converted."""

import re
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Context, Decimal

from salnet_train.review.rows import UNKNOWN_LABEL
from salprep.datasets.label_spelling import normalize_spelling
from salprep.errors import InputError
from salprep.io.file_names import normalize_nfc
from salprep.io.path_summaries import format_examples

_NUMBER_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
_SCIENTIFIC_NOTATION_PATTERN = re.compile(r"\d([.,]\d+)?E\+\d\d")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE_PATTERN = re.compile(
    rf"\d+([-/]\d+){{1,2}}|\d+\.\d+\.\d+|\d+[-. ]+{_MONTH}([- ]\d+)?|{_MONTH}[- ]?\d+",
    re.IGNORECASE,
)
_FORMULA_ERROR_PATTERN = re.compile(r"#(NAME\?|N/A|(DIV/0|NULL|NUM|REF|VALUE)!)")
# A leading single quote keeps a number or a date as text. page/csv.js adds the quote.
_QUOTED_NUMBER_PATTERN = re.compile(r"'[-+.]?\d[\d.,:/%eE+-]*")
_QUOTE_ADVICE = "Type the class name with a single quote before it, as in '007, to keep it as text."


class LabelMatcher:
    """Converts labels to the spelling of `class_names`, or of UNKNOWN_LABEL.

    A label that matches no class is a new class, which keeps the first spelling that is seen.
    """

    def __init__(self, class_names: Iterable[str]) -> None:
        self._class_names = {*class_names, UNKNOWN_LABEL}
        self._names_by_spelling: dict[str, list[str]] = {}
        for name in sorted(self._class_names):
            spelling = normalize_spelling(normalize_nfc(name))
            self._names_by_spelling.setdefault(spelling, []).append(name)
        self._number_by_name = {
            name: _parse_number(name)
            for name in sorted(self._class_names)
            if _NUMBER_PATTERN.fullmatch(name)
        }
        self._has_date_names = any(map(_DATE_PATTERN.fullmatch, self._class_names))

    def match_label(self, label: str, location: str) -> str:
        """Return the class name that `label` stands for.

        Args:
            label: The label as it is written in a file.
            location: The file and line of `label`, for error messages.

        Raises:
            InputError: `label` matches several classes, or a spreadsheet has made it unreadable.
        """
        if _QUOTED_NUMBER_PATTERN.fullmatch(label) and label not in self._class_names:
            return label.removeprefix("'")
        matches = self._find_numeric_matches(label) or self._find_spelling_matches(label)
        if len(matches) > 1:
            advice = _QUOTE_ADVICE if _NUMBER_PATTERN.fullmatch(label) else "Type the exact name."
            raise InputError(
                f"{location}: the label {label!r} matches several classes: "
                f"{format_examples(matches)}. {advice}"
            )
        if matches:
            return matches[0]
        if self._is_spreadsheet_artifact(label):
            raise InputError(
                f"{location}: the label {label!r} is not a class name, and appears to have been "
                f"converted by a spreadsheet. {_QUOTE_ADVICE}"
            )
        new_name = normalize_nfc(label)
        self._names_by_spelling[normalize_spelling(new_name)] = [new_name]
        return new_name

    def match_directory_name(self, name: str) -> str:
        """Return the only class that differs from `name` at most in spelling, or else `name`."""
        matches = self._find_spelling_matches(name)
        return matches[0] if len(matches) == 1 else name

    def _find_spelling_matches(self, label: str) -> list[str]:
        """Return the class named `label`, or else the classes that differ only in spelling."""
        if label in self._class_names:
            return [label]
        return self._names_by_spelling.get(normalize_spelling(normalize_nfc(label)), [])

    def _find_numeric_matches(self, label: str) -> list[str]:
        """Return the classes that a spreadsheet may have saved as `label`, such as "007" as "7"."""
        if not _NUMBER_PATTERN.fullmatch(label):
            return []
        number = _parse_number(label)
        is_shortest_form = label == format(number.normalize(), "f")
        if label in self._class_names and not is_shortest_form:
            return [label]
        if _SCIENTIFIC_NOTATION_PATTERN.fullmatch(label):
            # A spreadsheet rounds a long number, such as a barcode, to the digits that it shows.
            context = Context(prec=len(number.as_tuple().digits), rounding=ROUND_HALF_UP)
            return [
                name
                for name, value in self._number_by_name.items()
                if context.create_decimal(value) == number
            ]
        return [name for name, value in self._number_by_name.items() if value == number]

    def _is_spreadsheet_artifact(self, label: str) -> bool:
        """Return whether `label` is a rounded number, a formula error or a reformatted date."""
        return bool(
            _SCIENTIFIC_NOTATION_PATTERN.fullmatch(label)
            or _FORMULA_ERROR_PATTERN.fullmatch(label)
            or (self._has_date_names and _DATE_PATTERN.fullmatch(label))
        )


def _parse_number(text: str) -> Decimal:
    """Return the value of `text`, which may have a decimal point or a decimal comma."""
    return Decimal(text.replace(",", "."))
