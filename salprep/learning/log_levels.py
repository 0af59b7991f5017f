"""Temporary suppression of other libraries' log messages."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suppress_log_warnings(logger_name: str) -> Iterator[None]:
    """Make the logger `logger_name` report only errors inside the block."""
    logger = logging.getLogger(logger_name)
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
