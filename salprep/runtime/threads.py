"""The number of threads that this process may use, and a parallel map over that many threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def count_available_cores() -> int:
    """Return the number of CPU cores on which this process is allowed to run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_thread_count() -> int:
    """Return the number of available cores, or OMP_NUM_THREADS if it is set and is lower.

    Snakemake and cluster schedulers set OMP_NUM_THREADS to the number of cores allocated to a job.
    """
    core_count = count_available_cores()
    thread_limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(thread_limit), core_count) if thread_limit.isdigit() else core_count


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply `function` to each of `items` on a thread pool, and return the results in order.

    Threads are faster than a plain loop only if `function` releases the global interpreter lock.
    """
    thread_count = get_thread_count()
    if thread_count == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, items))
