"""Upper limits on inputs. An input that exceeds a limit is probably a mistake."""

from pathlib import Path

from salprep.errors import InputError

MAX_IMAGE_PIXELS = 250_000_000  # Phone cameras produce up to 200 million.
MAX_IMAGE_BYTES = 2_000_000_000
MAX_TEXT_BYTES = 500_000_000  # Applies to CSV files and settings files.
MAX_IMAGE_SIZE = 2048  # The side, in pixels, of a stored image or of a network's input.
MAX_EPISODE_ITEMS = 100_000  # Applies to the images per episode and the pairs per forward pass.
MAX_EVALUATION_IMAGES = 100_000_000  # Summed over all episodes of an evaluation.


def check_file_size(path: Path, max_bytes: int) -> None:
    """Raise InputError if the file at `path` is larger than `max_bytes`."""
    byte_count = path.stat().st_size
    if byte_count > max_bytes:
        raise InputError(f"{path} has {byte_count:,} bytes, but the limit is {max_bytes:,} bytes.")
