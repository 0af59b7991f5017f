"""The tuning of the garbage collector."""

import subprocess
import sys

import pytest


def test_configure_garbage_collector_with_triton_imported_exits_without_leak_warnings():
    pytest.importorskip("triton")
    script = (
        "import triton; from salprep.runtime import garbage_collection; "
        "garbage_collection.configure_garbage_collector()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stderr == b""
