"""Fixtures for the tests of salprep.io."""

import resource
import struct
import subprocess
import sys
import zlib

import pytest


@pytest.fixture
def run_failing_salprep():
    """A function that runs `salprep` in a subprocess, expects a clean error and returns stderr."""

    def run_subprocess(*arguments, preexec_fn=None):
        command = [sys.executable, "-m", "salprep", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, preexec_fn=preexec_fn)
        assert result.returncode == 1, result.stderr
        assert result.stderr.startswith("error: "), result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    return run_subprocess


@pytest.fixture
def create_resource_limiter():
    """A function that returns a `preexec_fn` that sets one resource limit of a subprocess."""

    def create_limiter(resource_id, limit):
        return lambda: resource.setrlimit(resource_id, (limit, limit))

    return create_limiter


@pytest.fixture
def create_truncated_png():
    """A function that returns a PNG's bytes, with a `width` × `height` header but few pixels."""

    def encode_chunk(chunk_type, content):
        checksum = zlib.crc32(chunk_type + content)
        return struct.pack(">I", len(content)) + chunk_type + content + struct.pack(">I", checksum)

    def create_png(width, height):
        signature = b"\x89PNG\r\n\x1a\n"
        bit_depth, rgb_color_type = 8, 2
        header_fields = struct.pack(">IIBBBBB", width, height, bit_depth, rgb_color_type, 0, 0, 0)
        header = encode_chunk(b"IHDR", header_fields)
        pixels = encode_chunk(b"IDAT", zlib.compress(bytes(10**6)))
        return signature + header + pixels[:50]

    return create_png
