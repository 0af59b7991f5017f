"""Progress reporting: a bar on a terminal, and periodic lines in a pipe or a log file."""

import io
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

LOG_INTERVAL_SECONDS = 10


class _ProgressBar(tqdm):
    """A tqdm whose lock only synchronises threads."""

    # tqdm's default lock also synchronises processes, and creating it starts a second interpreter.
    _lock = threading.RLock()


class _LineProgress(_ProgressBar):
    """A tqdm that prints complete lines without control characters, even when bars are nested."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        """Print one progress line, unless `msg` is set. tqdm sets `msg` only to erase a bar."""
        if msg is None:
            print(self, file=sys.stderr, flush=True)


def track_progress(label: str, total: int, items: Iterable[Any] | None = None) -> tqdm:
    """Return a progress indicator that prints to stderr, unless the job finishes quickly.

    Args:
        label: The text before the percentage.
        total: The number of steps in the job.
        items: An iterable to wrap. Iterating over the indicator then yields each item and counts
            one step. If `items` is None, the caller counts steps with the indicator's `update`.
    """
    if sys.stderr.isatty():
        return _ProgressBar(items, desc=label, total=total, leave=False, delay=1)
    return _LineProgress(
        items,
        desc=label,
        total=total,
        leave=False,
        file=io.StringIO(),  # Discards the cursor movements that tqdm writes.
        mininterval=LOG_INTERVAL_SECONDS,
        delay=LOG_INTERVAL_SECONDS,
        bar_format="{desc}: {percentage:.0f}%, {remaining} left",
    )


def track_weighted_progress(label: str, costs: np.ndarray) -> Iterator[None]:
    """Yield once for each entry of `costs`, and advance a progress indicator by that step's cost.

    The weighting keeps the estimated remaining time accurate when steps differ in duration.

    Args:
        label: The text before the percentage.
        costs: The relative duration of each step, of shape (step_count,).
    """
    step_count = len(costs)
    total_cost = costs.sum()
    completed_cost = 0
    with track_progress(label, step_count) as progress:
        for cost in costs:
            yield
            completed_cost += cost
            # The indicator runs from 0 to `step_count`, and `progress.n` is its current position.
            new_position = round(step_count * completed_cost / total_cost)
            progress.update(new_position - progress.n)
