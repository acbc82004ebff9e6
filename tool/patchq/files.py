"""Hashes of files and values, and small files and locks that must survive an interrupted or a concurrent command."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchq import posix
from patchq.reporter import Reporter


def sha256_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def content_of(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file's content in one step. The file keeps its mode, and any symlink to it."""
    path = path.resolve()
    partial = path.with_name(f".{path.name[:100]}.partial")
    try:
        partial.write_bytes(data)
        with suppress(FileNotFoundError):
            partial.chmod(path.stat().st_mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, what: str, reporter: Reporter) -> Iterator[None]:
    """Hold a lock on a file, which the system frees if its holder dies. filelock would take 25 ms to import."""
    with path.open("a") as file:
        if not posix.try_lock(file):
            reporter.step(f"Waiting for another patchq that is using {what}")
            posix.lock(file)
        yield
