"""Long-running children: pip, builds and tests. Output is logged, and no child outlives the call."""

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from patchq import posix
from patchq.background import raise_if_cancelled
from patchq.errors import MachineError
from patchq.printable import without_colour
from patchq.treepath import show

_POLL_SECONDS = 0.1


def run_logged(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    on_line: Callable[[str], None],
    timeout: float | None = None,
) -> int | None:
    """Append the command's output to `log`, and return its exit status, or None if it ran out of time.

    The child writes to the file and not to a pipe, so a process that it leaves behind cannot block the reader.
    """
    if timeout:
        deadline = time.monotonic() + timeout
    else:
        deadline = float("inf")
    with log.open("ab", buffering=0) as sink, log.open("rb") as source:
        sink.write(os.fsencode(f"$ {shlex.join(command)}\n"))
        source.seek(0, os.SEEK_END)
        try:
            child = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, **posix.OWN_GROUP
            )
        except OSError as error:
            raise MachineError(
                f"cannot run `{command[0]}`: {error.strerror}",
                hint="Install it. A Python package goes into `requires` under [build] or [test] in patchq.toml.",
            ) from None
        with posix.stopping_group(child):
            unfinished = b""
            while child.returncode is None and time.monotonic() < deadline:
                raise_if_cancelled()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
                *lines, unfinished = (unfinished + source.read()).split(b"\n")
                for line in lines:
                    on_line(show(line))
            if unfinished:
                on_line(show(unfinished))
            return child.returncode


def describe_status(status: int) -> str:
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exit status {status}"


def log_lines(log: Path) -> list[str]:
    return show(without_colour(log.read_bytes())).splitlines()
