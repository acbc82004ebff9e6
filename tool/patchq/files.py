"""Hashes of files and values, and small files and locks that must survive an interrupted or a concurrent command."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from patchq import posix
from patchq.reporter import Reporter


def sha256_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def content_of(file: Path) -> bytes | None:
    if not file.exists():
        return None
    return file.read_bytes()


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


@contextmanager
def writing_whole(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream that replaces a file in one step, at its end. The file keeps its mode, and any link to it.

    This is for outputs and caches. A file that may hold a user's work is written by a transaction.
    """
    if path.exists() and not path.is_file():  # such as /dev/stdout
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_of(path)
    with _opened_alone(partial) as stream:
        try:
            yield stream
            stream.flush()
            with suppress(FileNotFoundError):
                partial.chmod(path.stat().st_mode)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        partial.replace(path)


def partial_of(path: Path) -> Path:
    """Return where a file's new content is written first. What a killed command leaves there, the next one takes."""
    return path.with_name(f".{path.name[:50]}.partial")


def _opened_alone(path: Path) -> IO[bytes]:
    """Open a file, empty, once no other command has it open. That one will have renamed or removed it."""
    while True:
        stream = path.open("ab")
        posix.lock(stream)
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(stream.fileno()), path.stat()):
                stream.truncate(0)
                stream.seek(0)
                return stream
        stream.close()


def write_whole(path: Path, data: bytes) -> None:
    with writing_whole(path) as stream:
        stream.write(data)


@contextmanager
def locked(path: Path, what: str, reporter: Reporter) -> Iterator[None]:
    """Hold a lock on a file, which the system frees if its holder dies. filelock would take 25 ms to import."""
    with path.open("a") as file:
        if not posix.try_lock(file):
            reporter.step(f"Waiting for another patchq that is using {what}")
            posix.lock(file)
        yield
