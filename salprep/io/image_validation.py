"""Handling of unreadable images: list all of them in one error, or skip and report them."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from salprep.errors import InputError
from salprep.io.batches import UnreadableImagesError, map_collecting_errors
from salprep.io.csv_writer import write_csv
from salprep.io.images import read_image
from salprep.io.overwrite import remove_output
from salprep.runtime.progress import track_progress

_BATCH_SIZE = 256


def _check_image(path: Path) -> None:
    """Raise InputError if the image at `path` cannot be decoded."""
    read_image(path, min_size=1)  # The lowest resolution is the fastest to decode.


def collect_errors[Item](
    items: Iterable[Item], item_count: int, check_item: Callable[[Item], Any]
) -> dict[int, str]:
    """Check all `items` on a thread pool, and return the error message of each invalid one.

    Args:
        items: The items to check.
        item_count: The number of `items`, for the progress indicator.
        check_item: A function that raises InputError for an invalid item.

    Returns:
        The error messages, keyed by index in `items`.
    """
    results = chain.from_iterable(map_collecting_errors(items, check_item, _BATCH_SIZE))
    return {
        index: str(result)
        for index, result in enumerate(track_progress("check", item_count, results))
        if isinstance(result, InputError)
    }


def log_skipped(messages: Iterable[str]) -> None:
    """Print `messages` to stderr. Each message is the read error of one skipped image."""
    for message in messages:
        print(f"Skipped an unreadable image: {message}", file=sys.stderr)


@contextmanager
def validate_images(paths: Sequence[Path], skip_bad_images: bool) -> Iterator[dict[Path, str]]:
    """Skip or report the unreadable images in `paths`. The `with` block reads the images.

    Args:
        paths: All images that the block may read.
        skip_bad_images: Whether to check all images before the block, so that the block can skip
            the unreadable ones.

    Yields:
        The error message of each image to skip, keyed by path. Empty unless `skip_bad_images`.

    Raises:
        UnreadableImagesError: The block failed to read an image. The error lists every unreadable
            image in `paths`, including those that the block had not reached.
    """
    errors = collect_errors(paths, len(paths), _check_image) if skip_bad_images else {}
    log_skipped(errors.values())
    try:
        yield {paths[index]: message for index, message in errors.items()}
    except UnreadableImagesError as error:
        if skip_bad_images or error.checked_count >= len(paths):
            raise
        # The block did not read every image, so check all of `paths` to complete the list. The
        # block's own messages are kept, because `_check_image` does not detect an ambiguous mask.
        decoding_errors = collect_errors(paths, len(paths), _check_image)
        messages = list(dict.fromkeys([*decoding_errors.values(), *error.messages]))
        raise UnreadableImagesError(messages, len(paths)) from None


def filter_readable_groups[Group: Sequence[Path]](
    errors: Mapping[Path, str], groups: Iterable[Group]
) -> list[Group]:
    """Return the `groups` in which every path is readable.

    Args:
        errors: The error message of each unreadable file, keyed by path.
        groups: Sequences of paths that are used together, such as (image, mask) pairs.

    Raises:
        InputError: No group remains.
    """
    readable_groups = [group for group in groups if errors.keys().isdisjoint(group)]
    if not readable_groups:
        raise InputError(
            f"No images remain after skipping the unreadable files ({len(errors)} skipped). "
            "Repair or replace the files that are listed above."
        )
    return readable_groups


def filter_readable_paths(paths: Iterable[Path], errors: Mapping[Path, str]) -> list[Path]:
    """Return the `paths` that are not keys of `errors`. Raise InputError if no path remains."""
    single_path_groups = [(path,) for path in paths]
    return [path for (path,) in filter_readable_groups(errors, single_path_groups)]


def get_skipped_report_path(output_path: Path) -> Path:
    """Return the path of the CSV file that lists the images omitted from `output_path`."""
    return output_path.with_suffix(".skipped.csv")


def report_skipped(output_path: Path, errors: Mapping[Any, str]) -> None:
    """Write the list of skipped images to `<stem>.skipped.csv`, next to `output_path`.

    Args:
        output_path: The output from which the images were omitted.
        errors: The error message of each skipped image, keyed by path. If `errors` is empty, no
            list is written, and any list from an earlier run is deleted.
    """
    report_path = get_skipped_report_path(output_path)
    if errors:
        rows = [{"path": str(path), "fault": message} for path, message in errors.items()]
        write_csv(report_path, rows)
        print(f"Skipped {len(errors)} unreadable images, listed in {report_path}", file=sys.stderr)
    else:
        remove_output(report_path)
