"""Separation of a pickle's large buffers from its structure, so that pixels can stay on disk.

A pickle stores an array's data as one string, which `pickle.Unpickler` would read into memory.
This module copies the pickle with a persistent ID in place of each long string. The unpickler then
calls `persistent_load` for that ID, and never sees the data.
"""

import io
import pickle
import pickletools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_MIN_BUFFER_BYTES = 4096  # This is longer than any class name or dictionary key.

_ARGUMENT_BY_OPCODE = {opcode.code.encode("latin1"): opcode.arg for opcode in pickletools.opcodes}
# The size in bytes of the length prefix, for each encoding of a variable-length argument.
_LENGTH_PREFIX_SIZES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
# The opcodes of strings that can stay on disk. Pickle protocol 0 uses none of these opcodes, so its
# strings are always loaded into memory.
_BUFFER_OPCODES = {
    pickle.BINSTRING,
    pickle.BINBYTES,
    pickle.BINBYTES8,
    pickle.BYTEARRAY8,
    pickle.BINUNICODE,
}


@dataclass(frozen=True)
class FileBuffer:
    """A reference to a long string in a pickle file.

    Attributes:
        path: The pickle file.
        offset: The position of the string's first byte in the file.
        is_text: Whether each byte is stored as one UTF-8 character. Python 3 pickles bytes in this
            way with protocols up to 2.
    """

    path: Path
    offset: int
    is_text: bool

    def iter_chunks(self, chunk_sizes: Iterable[int]) -> Iterator[bytes]:
        """Yield consecutive chunks of the string, one for each byte count in `chunk_sizes`."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            if not self.is_text:
                yield from map(file.read, chunk_sizes)
                return
            # The decoder reads ahead into the opcodes that follow the string. The opcodes are not
            # UTF-8, so "surrogateescape" is required to avoid a decoding error.
            text_file = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
            for chunk_size in chunk_sizes:
                yield text_file.read(chunk_size).encode("latin1")


def extract_buffers(path: Path) -> tuple[BinaryIO, list[FileBuffer]]:
    """Copy the pickle at `path` into memory, omitting strings of _MIN_BUFFER_BYTES or more.

    No opcode is executed.

    Returns:
        The copy, and a list with a `FileBuffer` for each omitted string. In the copy, each omitted
        string is replaced by a persistent ID, which is an index into that list.

    Raises:
        EOFError: If the file ends before the STOP opcode.
        pickle.UnpicklingError: If the file contains an unknown opcode.
    """
    output = io.BytesIO()
    buffers: list[FileBuffer] = []
    with path.open("rb") as file:
        opcode = b""
        while opcode != pickle.STOP:
            opcode = file.read(1)
            if opcode in _BUFFER_OPCODES:
                length_prefix = _read_length_prefix(file, opcode)
                length = int.from_bytes(length_prefix, "little")
                if length < _MIN_BUFFER_BYTES:
                    output.write(opcode + length_prefix + file.read(length))
                else:
                    output.write(pickle.PERSID + f"{len(buffers)}\n".encode())
                    is_text = opcode == pickle.BINUNICODE
                    buffers.append(FileBuffer(path, file.tell(), is_text))
                    file.seek(length, io.SEEK_CUR)
            elif opcode == pickle.FRAME:
                # Omit the frame: it is an optional hint, and its length is wrong for the copy.
                _read_argument(file, opcode)
            else:
                output.write(opcode)
                output.write(_read_argument(file, opcode))
    output.seek(0)
    return output, buffers


def _read_length_prefix(file: BinaryIO, opcode: bytes) -> bytes:
    """Read from `file` the undecoded length of the variable-length argument of `opcode`."""
    argument = _ARGUMENT_BY_OPCODE[opcode]
    assert argument is not None
    return file.read(_LENGTH_PREFIX_SIZES[argument.n])


def _read_argument(file: BinaryIO, opcode: bytes) -> bytes:
    """Read the argument that follows `opcode` in `file`, and return its undecoded bytes.

    Raises:
        EOFError: If `opcode` is empty, which means that `file` has ended.
        pickle.UnpicklingError: If `opcode` is unknown.
    """
    if not opcode:
        raise EOFError("the file ends before the STOP opcode")
    if opcode not in _ARGUMENT_BY_OPCODE:
        raise pickle.UnpicklingError(f"unknown opcode {opcode!r} at byte {file.tell() - 1}")
    argument = _ARGUMENT_BY_OPCODE[opcode]
    if argument is None:
        return b""
    if argument.n >= 0:  # `n` is a fixed size in bytes, or a negative code for a variable size.
        return file.read(argument.n)
    if opcode in (pickle.GLOBAL, pickle.INST):  # Two lines: a module and an attribute name.
        return file.readline() + file.readline()
    if argument.n == pickletools.UP_TO_NEWLINE:
        return file.readline()
    length_prefix = _read_length_prefix(file, opcode)
    return length_prefix + file.read(int.from_bytes(length_prefix, "little"))
