"""Short descriptions of long lists of file names, for error messages."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix
from pathlib import PurePath
from string import digits

_MAX_LISTED_PATHS = 40
_MAX_EXAMPLES = 3
_MAX_LISTED_SUFFIXES = 5

_ADVICE_BY_SUFFIXES = {
    (".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip"): (
        "SalNet does not read archives, so unpack them first."
    ),
    (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2"): (
        "SalNet does not read camera raw files, so export them as JPEG first."
    ),
    (".avi", ".mkv", ".mov", ".mp4"): (
        "SalNet does not read videos, so save their frames as images first."
    ),
    (".arrow", ".h5", ".mat", ".npy", ".npz", ".pickle", ".pkl", ".pt", ".tfrecord"): (
        "If these files contain arrays of images, save each image as a separate file first."
    ),
}


def format_count(count: int, singular: str, plural: str) -> str:
    """Return `count` followed by the matching noun, such as "1 file" or "1,200 files"."""
    return f"{count:,} {singular if count == 1 else plural}"


def format_examples(names: Sequence[str]) -> str:
    """Return the first _MAX_EXAMPLES of `names`, quoted, and the number of omitted names."""
    examples = ", ".join(f"'{name}'" for name in names[:_MAX_EXAMPLES])
    omitted_count = len(names) - _MAX_EXAMPLES
    return f"{examples} and {omitted_count:,} more" if omitted_count > 0 else examples


def format_suffix_counts(file_names: Sequence[str]) -> str:
    """Count `file_names` by suffix, in a phrase such as "12 '.cr2' files, 1 '.txt' file"."""
    suffix_counts = Counter(map(_get_suffix, file_names)).most_common()
    phrases = [
        format_count(count, f"'{suffix}' file", f"'{suffix}' files")
        if suffix
        else format_count(count, "file without a suffix", "files without a suffix")
        for suffix, count in suffix_counts[:_MAX_LISTED_SUFFIXES]
    ]
    other_count = sum(count for _, count in suffix_counts[_MAX_LISTED_SUFFIXES:])
    if other_count:
        phrases.append(format_count(other_count, "other file", "other files"))
    return ", ".join(phrases)


def list_conversion_advice(file_names: Sequence[str]) -> list[str]:
    """Return a sentence for each type of file in `file_names` that a user can convert to images."""
    suffixes = set(map(_get_suffix, file_names))
    return [
        advice
        for convertible_suffixes, advice in _ADVICE_BY_SUFFIXES.items()
        if suffixes.intersection(convertible_suffixes)
    ]


def format_path_list(paths: Sequence[str]) -> str:
    """Return `paths` as indented lines, each of which starts with a line break.

    If there are more than _MAX_LISTED_PATHS, each line instead describes all paths with one suffix,
    by their number, their common pattern and a few examples.
    """
    if len(paths) <= _MAX_LISTED_PATHS:
        return "".join(f"\n  {path}" for path in paths)
    paths_by_suffix = defaultdict(list)
    for path in paths:
        paths_by_suffix[PurePath(path).suffix].append(path)
    return "".join(f"\n  {_summarize_paths(group)}" for group in paths_by_suffix.values())


def _get_suffix(file_name: str) -> str:
    """Return the suffix of `file_name` in lower case, or "" if there is none."""
    return PurePath(file_name).suffix.lower()


def _summarize_paths(paths: list[str]) -> str:
    """Describe `paths` by their count, a glob pattern such as "img_*_mask.png", and examples."""
    if len(paths) == 1:
        return paths[0]
    # Digits next to the wildcard are removed, so that the wildcard stands for a whole number.
    prefix = commonprefix(paths).rstrip(digits)  # noqa: RUF071 (a comparison of characters)
    reversed_remainders = [path.removeprefix(prefix)[::-1] for path in paths]
    ending = commonprefix(reversed_remainders)[::-1].lstrip(digits)  # noqa: RUF071
    return f"{len(paths):,} files that match '{prefix}*{ending}': {format_examples(paths)}"
