"""git's binary hunks: base85 lines that hold a deflated file, or a deflated delta against the old one."""

import base64
import re
import string
import zlib
from collections.abc import Iterator
from itertools import islice

from patchq import limits
from patchq.series.cursor import Cursor
from patchq.series.model import BinaryHunk

_HEADER = re.compile(rb"(literal|delta) (\d{1,18})\n")
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def read_binary(cursor: Cursor) -> BinaryHunk:
    """Read the forward hunk, and pass over the reverse one that follows it."""
    hunk = _read_block(cursor)
    if _HEADER.fullmatch(cursor.peek()):
        _read_block(cursor)
    return hunk


def _read_block(cursor: Cursor) -> BinaryHunk:
    header = _HEADER.fullmatch(cursor.peek())
    if not header:
        raise cursor.error("a binary patch must go on with `literal SIZE` or `delta SIZE`")
    cursor.take()
    deflated = bytearray()
    while line := cursor.peek().strip():
        try:
            deflated += base64.b85decode(line[1:])[: _LENGTHS.index(line[0]) + 1]
        except ValueError:
            raise cursor.error("this line of a binary patch is damaged") from None
        cursor.take()
    cursor.take()
    return BinaryHunk(header[1] == b"delta", int(header[2]), bytes(deflated))


def apply_binary(old: bytes, hunk: BinaryHunk) -> bytes:
    """Return the new content, or raise ValueError with the cause."""
    _check_size(hunk.size)
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(hunk.deflated, hunk.size + 1)
    except zlib.error:
        raise ValueError("its binary data is damaged") from None
    if len(data) != hunk.size or not inflater.eof:
        raise ValueError("its binary data is cut short or damaged")
    try:
        if hunk.is_delta:
            return _apply_delta(old, iter(data))
        return data
    except StopIteration:
        raise ValueError("its binary delta is cut short") from None


def _check_size(size: int) -> None:
    if size > limits.BINARY_FILE_SIZE.most:
        raise ValueError(f"it would make a file of {size:,} bytes, and the limit is {limits.BINARY_FILE_SIZE}")


def _size(delta: Iterator[int]) -> int:
    size = 0
    for shift in range(0, 63, 7):
        byte = next(delta)
        size |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return size


def _number(delta: Iterator[int], present: int, width: int) -> int:
    """Return a little-endian number of which only the bytes flagged in `present` are stored."""
    return sum([next(delta) << 8 * i for i in range(width) if present >> i & 1])


def _apply_delta(old: bytes, delta: Iterator[int]) -> bytes:
    """Apply a delta in the format of gitformat-pack(5), "Deltified representation"."""
    old_size = _size(delta)
    new_size = _size(delta)
    _check_size(new_size)
    new = bytearray()
    for opcode in delta:
        if opcode & 0x80:
            start = _number(delta, opcode, 4)
            new += old[start : start + (_number(delta, opcode >> 4, 3) or 0x10000)]
        else:
            new += bytes(islice(delta, opcode))
        if len(new) > new_size:
            break
    if (len(old), len(new)) != (old_size, new_size):
        raise ValueError("its binary delta does not fit the file")
    return bytes(new)
