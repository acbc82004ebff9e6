"""Temporary folders inside the cache, from which a finished file is renamed into place."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """Whoever has one holds a shared lock. With no such holder, any that are there were left by a killed command."""
    with (parent / "scratch.lock").open("a+") as lock:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for left in parent.glob("tmp*"):
                shutil.rmtree(left, ignore_errors=True)
        fcntl.flock(lock, fcntl.LOCK_SH)
        with tempfile.TemporaryDirectory(prefix="tmp", dir=parent) as name:
            yield Path(name)
