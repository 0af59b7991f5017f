"""Tests of the separation of a pickle's long strings from its structure."""

import pickle

import pytest

from salprep.datasets.pickle_buffers import extract_buffers

# These values cover every encoding of an opcode's argument: fixed size, line and length prefix.
SMALL_VALUES = [None, True, 7, 300, -70_000, 2**70, 2**3000, 0.5, "é\n", "a" * 300, b"\x00.", set]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_extract_buffers_without_long_strings_returns_equivalent_pickle(tmp_path, protocol):
    path = tmp_path / "data.pkl"
    path.write_bytes(pickle.dumps(SMALL_VALUES, protocol))
    stream, buffers = extract_buffers(path)
    assert pickle.load(stream) == SMALL_VALUES
    assert buffers == []


@pytest.mark.parametrize("protocol", range(1, pickle.HIGHEST_PROTOCOL + 1))
def test_extract_buffers_with_long_string_returns_reference_to_it(tmp_path, rng, protocol):
    data = rng.bytes(10_000)
    path = tmp_path / "data.pkl"
    path.write_bytes(pickle.dumps(["before", data, "after"], protocol))
    stream, (buffer,) = extract_buffers(path)
    assert len(stream.read()) < 200
    assert list(buffer.iter_chunks([4000, 6000])) == [data[:4000], data[4000:]]
