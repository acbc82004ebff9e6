"""What a command has read. A transaction replaces only that, so a file which no reader has noted is the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Readings:
    files: dict[Path, bytes] = field(default_factory=dict)  # each as it was first read
    texts: set[bytes] = field(default_factory=set)  # all that was read, from files or from git


_recordings: list[Readings] = []


@contextmanager
def recording() -> Iterator[Readings]:
    _recordings.append(Readings())
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def read_input(path: Path) -> bytes:
    """Read a file whose content the command takes in, and so may replace."""
    data = path.read_bytes()
    note_input(data, path)
    return data


def note_input(data: bytes, path: Path | None = None) -> None:
    """Note content that the command takes in, with its file if it has one."""
    for readings in _recordings:
        readings.texts.add(data)
        if path:
            readings.files.setdefault(path, data)
