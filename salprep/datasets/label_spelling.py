"""Detection of class names that are different spellings of one name.

Two spellings of one class would be treated as two classes, of which one could be used for training
and the other for evaluation.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from salprep.errors import InputError

# File managers and sync tools append these to the name of a duplicated directory.
_COPY_SUFFIX_PATTERN = re.compile(r"( -)? copy( \d+| \(\d+\))?$| \([^()]*(copy|conflict)[^()]*\)$")
# A typed name can end in a full stop, and a program can write the label 1 as "1.0".
_TRAILING_DOT_PATTERN = re.compile(r"(?<=\w)\.0*$")
# A hyphen at either end of a name is significant, as in the labels "-1" and "A-".
_WORD_SEPARATOR_PATTERN = re.compile(r"(?<=\w)[\s_-]+(?=\w)")


def check_label_spellings(source: Path, labels: Iterable[str]) -> None:
    """Raise InputError if `labels` has two spellings of one name, or a control character.

    Args:
        source: The directory or file that defines the classes, for the error message.
        labels: Distinct class names in Unicode NFC form.
    """
    labels_by_spelling = defaultdict(list)
    for label in labels:
        if any(unicodedata.category(character) == "Cc" for character in label):
            raise InputError(
                f"In {source}, the class name {label!r} contains a control character. Remove it."
            )
        labels_by_spelling[normalize_spelling(label)].append(repr(label))
    clashes = [" and ".join(group) for group in labels_by_spelling.values() if len(group) > 1]
    if clashes:
        heading = (
            f"In {source}, these class names differ only in letter case, word separators, "
            "invisible or full-width characters, or a suffix such as '.' or ' copy'. Merge the "
            "classes if they are the same, or else rename one:"
        )
        raise InputError("\n  ".join([heading, *clashes]))


def normalize_spelling(label: str) -> str:
    """Return a form of `label` that is equal for all spellings of one name.

    The result is in Unicode NFKC form and lower case, and has `_` between words. It has no copy
    suffix, no trailing "." or ".0", and no format characters such as the zero-width space.
    """
    name = "".join(character for character in label if unicodedata.category(character) != "Cf")
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    name = _COPY_SUFFIX_PATTERN.sub("", name)
    name = _TRAILING_DOT_PATTERN.sub("", name)
    return _WORD_SEPARATOR_PATTERN.sub("_", name)
