"""Short SHA-256 hashes of JSON values, files and pixels."""

import hashlib
import json
from collections.abc import Buffer
from pathlib import Path

_HEX_DIGIT_COUNT = 16


def hash_json(content: object) -> str:
    """Return a hash of the JSON-serializable `content` that does not depend on key order."""
    serialized = json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(serialized).hexdigest()[:_HEX_DIGIT_COUNT]


def hash_pixels(pixels: Buffer) -> int:
    """Return a 64-bit hash of the C-contiguous array `pixels`. Training runs store these hashes."""
    return int.from_bytes(hashlib.sha256(pixels).digest()[:8])


def hash_file(path: Path) -> str:
    """Return a hash of the bytes of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_HEX_DIGIT_COUNT]
