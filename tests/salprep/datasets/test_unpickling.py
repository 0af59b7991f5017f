"""Tests of the restricted unpickler."""

import os
import pickle
import struct
import sys
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

from salprep.datasets.unpickling import read_pickle
from salprep.errors import InputError

# The small images are loaded with the pickle, and the large ones are read from disk on demand.
IMAGE_SIZES = [2, 40]


class PickledCall:
    """An object whose pickle calls `function(*arguments)` when it is loaded."""

    def __init__(self, function, *arguments):
        self.function = function
        self.arguments = arguments

    def __reduce__(self):
        return self.function, self.arguments


@pytest.fixture
def pickle_path(tmp_path):
    return tmp_path / "data.pkl"


def encode_python2_pickle(images):
    """Return `{"data": images}` as Python 2 pickles it with protocol 2, with bytes as `str`."""
    shape = b"".join(pickle.BININT1 + bytes([length]) for length in images.shape)
    data = pickle.BINSTRING + struct.pack("<i", images.size) + images.tobytes()
    return b"".join(
        [
            b"\x80\x02}U\x04data",
            b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R",
            b"(K\x01(" + shape + b"t",
            b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R",
            b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb",
            b"\x89" + data + b"tbs.",
        ]
    )


def encode_python2_text_pickle(images):
    """Return `{"data": images}` as Python 2 pickles it with protocol 0, its default."""
    shape = b"".join(b"I%d\n" % length for length in images.shape)
    data = repr(images.tobytes()).removeprefix("b").encode()
    return b"".join(
        [
            b"(dS'data'\n",
            b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR",
            b"(I1\n(" + shape + b"t",
            b"cnumpy\ndtype\n(S'u1'\nI0\nI1\ntR",
            b"(I3\nS'|'\nNNNI-1\nI-1\nI0\ntb",
            b"I00\nS" + data + b"\ntbs.",
        ]
    )


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("image_size", IMAGE_SIZES)
@pytest.mark.parametrize("order", ["C", "F"])
def test_read_pickle_with_any_protocol_returns_original_values(
    pickle_path, rng, protocol, image_size, order
):
    images = rng.integers(256, size=(5, image_size, image_size, 3), dtype=np.uint8)
    original_content = {
        "images": np.asarray(images, order=order),
        "class_dict": defaultdict(list, {np.str_("é"): [np.int64(7)]}),
        "labels": np.arange(image_size**2, dtype=">i4"),
    }
    pickle_path.write_bytes(pickle.dumps(original_content, protocol))
    content = read_pickle(pickle_path)
    assert np.array_equal(np.concatenate(list(content["images"].iter_batches(2))), images)
    assert content["class_dict"] == {"é": [7]}
    assert list(content["labels"]) == list(range(image_size**2))


@pytest.mark.parametrize("encode_pickle", [encode_python2_pickle, encode_python2_text_pickle])
@pytest.mark.parametrize("image_size", IMAGE_SIZES)
def test_read_pickle_with_python2_strings_returns_keys_and_pixels(
    pickle_path, rng, encode_pickle, image_size
):
    images = rng.integers(256, size=(5, image_size, image_size, 3), dtype=np.uint8)
    pickle_path.write_bytes(encode_pickle(images))
    assert np.array_equal(list(read_pickle(pickle_path)["data"]), images)


@pytest.mark.parametrize("protocol", range(1, pickle.HIGHEST_PROTOCOL + 1))
def test_read_pickle_with_large_array_streams_it_in_bounded_memory(pickle_path, protocol):
    images = np.full((200, 84, 84, 3), 200, np.uint8)
    pickle_path.write_bytes(pickle.dumps(images, protocol))
    tracemalloc.start()
    image_count = sum(len(batch) for batch in read_pickle(pickle_path).iter_batches(4))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert image_count == 200
    assert peak_bytes < images.nbytes / 4


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize(
    "create_payload",
    [
        pytest.param(lambda path: PickledCall(os.mkdir, path), id="os.mkdir"),
        pytest.param(lambda path: PickledCall(exec, f"open({path!r}, 'w')"), id="exec"),
        pytest.param(lambda path: PickledCall(np.savetxt, path, [1]), id="numpy.savetxt"),
        pytest.param(lambda path: np.array([PickledCall(os.mkdir, path)]), id="object array"),
    ],
)
def test_read_pickle_with_function_call_raises_without_calling_it(
    pickle_path, tmp_path, create_payload, protocol
):
    payload = create_payload(str(tmp_path / "created_by_pickle"))
    pickle_path.write_bytes(pickle.dumps({"image_data": payload}, protocol))
    with pytest.raises(InputError, match=r"was rejected|found dtype object"):
        read_pickle(pickle_path)
    assert list(tmp_path.iterdir()) == [pickle_path]


def test_read_pickle_with_unknown_module_raises_without_importing_it(
    pickle_path, tmp_path, monkeypatch
):
    (tmp_path / "named_in_pickle.py").write_text("def run(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    pickle_path.write_bytes(b"cnamed_in_pickle\nrun\n(tR.")
    with pytest.raises(InputError, match=r"would call 'named_in_pickle\.run'"):
        read_pickle(pickle_path)
    assert "named_in_pickle" not in sys.modules


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_read_pickle_with_file_truncated_at_any_byte_raises_input_error(pickle_path, protocol):
    content = pickle.dumps({"labels": np.arange(3), "name": "cat"}, protocol)
    for length in range(len(content)):
        pickle_path.write_bytes(content[:length])
        with pytest.raises(InputError, match="is empty or truncated"):
            read_pickle(pickle_path)


def test_read_pickle_with_zero_filled_file_raises_input_error(pickle_path):
    pickle_path.write_bytes(bytes(100))
    with pytest.raises(InputError, match=r"is corrupt.*unknown opcode .* at byte 0"):
        read_pickle(pickle_path)
