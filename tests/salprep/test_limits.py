"""The limits on file sizes."""

import pytest

from salprep.errors import InputError
from salprep.io.images import read_image
from salprep.io.text import read_text


@pytest.mark.parametrize("read_file", [read_image, read_text])
def test_reader_with_file_above_size_limit_raises_input_error(tmp_path, read_file):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(10**10)  # A sparse file, which takes no disk space.
    with pytest.raises(InputError, match="huge has 10,000,000,000 bytes, but the limit is"):
        read_file(tmp_path / "huge")
