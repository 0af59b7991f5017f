"""Tuning of the garbage collector. It affects the whole process, so the Python API omits it."""

import atexit
import gc
import sys

# A full collection follows this many collections of the middle generation. Python's default is 10.
_FULL_COLLECTION_THRESHOLD = 100
# At exit, these libraries print a warning for each of their objects that was not collected.
_LEAK_REPORTING_MODULES = "onnx", "triton"


def configure_garbage_collector() -> None:
    """Avoid full garbage collections while libraries are imported and when the process exits.

    Importing torch creates hundreds of thousands of objects that never become garbage, and each
    full collection traverses all of them. The young generations are collected as often as usual.
    """
    young_threshold, middle_threshold, _ = gc.get_threshold()
    gc.set_threshold(young_threshold, middle_threshold, _FULL_COLLECTION_THRESHOLD)
    atexit.register(_skip_final_collections)


def _skip_final_collections() -> None:
    """Freeze all objects, so that the interpreter's collections at exit do not traverse them."""
    if sys.modules.keys().isdisjoint(_LEAK_REPORTING_MODULES):
        gc.freeze()
