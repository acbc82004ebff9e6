"""A position in a patch file, so that every error can name its line."""

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO

from patchq.errors import PatchError


def split_lines(data: bytes) -> list[bytes]:
    """Split at LF, and keep the ends. `bytes.splitlines` would also split at a lone CR."""
    return BytesIO(data).readlines()


@lru_cache(maxsize=32)
def source_lines(data: bytes) -> tuple[bytes, ...]:
    """Split a source file. A series comes back to the same few large files, so the last ones are kept."""
    return tuple(split_lines(data))


class Cursor:
    def __init__(self, file: str, lines: Sequence[bytes], first_line: int = 1) -> None:
        self.file = file
        self.lines = lines
        self.index = 0
        self._first_line = first_line

    @property
    def line(self) -> int:
        """The number of the line that `take` returns next."""
        return self._first_line + self.index

    def peek(self, ahead: int = 0) -> bytes:
        """Return a line without taking it, or nothing at the end of the file."""
        index = self.index + ahead
        if index < len(self.lines):
            return self.lines[index]
        return b""

    def take(self) -> bytes:
        line = self.peek()
        self.index += 1
        return line

    def error(self, cause: str, line: int | None = None, remedy: str = "") -> PatchError:
        return PatchError(self.file, line or self.line, cause, remedy=remedy)
