"""Temporary folders inside the cache, from which a finished file is renamed into place."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from patchq import posix


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """Give a temporary folder in the cache. If no other command holds one, remove any that a killed one left."""
    with (parent / "scratch.lock").open("a+") as lock:
        if posix.try_lock(lock):
            for left in parent.glob("tmp*"):
                shutil.rmtree(left, ignore_errors=True)
        posix.lock(lock, shared=True)
        with tempfile.TemporaryDirectory(prefix="tmp", dir=parent) as name:
            yield Path(name)
