"""The format of a saved sequence: a name, the CRC-32 of the rest, and the rest. All numbers are little-endian.

In PQS2 the rest is a count of positions, the token at each or -1, and the engine's bytes. PQS1 has those bytes alone.
"""

import struct
import zlib

from patchq_engine._ledger import Held
from patchq_engine.errors import InputError


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def pack(tokens: Held, engine_bytes: bytes) -> bytes:
    numbers = [-1 if token is None else token for token in tokens]
    rest = struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers) + engine_bytes
    return b"PQS2" + _checksum(rest) + rest


def unpack(state: bytes) -> tuple[Held, bytes]:
    name = bytes(state[:4])
    rest = bytes(state[8:])
    count = int.from_bytes(rest[:4], "little")
    if state[4:8] == _checksum(rest):
        if name == b"PQS1":
            return [], rest
        if name == b"PQS2" and 4 + 4 * count <= len(rest):
            numbers = struct.unpack_from(f"<{count}i", rest, 4)
            return [None if number < 0 else number for number in numbers], rest[4 + 4 * count :]
    raise InputError("this is not a state from Memory.save, or it is truncated or damaged")
